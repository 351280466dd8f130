"""PyTorch modules whose forward and backward passes run on the tuned kernels.

It may import `runtime` and what lies below it.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "kernelsweep.torch needs PyTorch; install kernelsweep with the extra torch", name="torch"
    )

from kernelsweep.torch.convolution import Conv2d
from kernelsweep.torch.linear import Linear
from kernelsweep.torch.losses import CosineEmbeddingLoss, KLDivLoss, L1Loss
from kernelsweep.torch.operators import operator
from kernelsweep.torch.rowwise import CrossEntropyLoss, RMSNorm, Softmax
from kernelsweep.torch.swapping import swap

__all__ = [
    "Conv2d",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "KLDivLoss",
    "L1Loss",
    "Linear",
    "RMSNorm",
    "Softmax",
    "operator",
    "swap",
]
