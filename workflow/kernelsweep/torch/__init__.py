"""PyTorch modules whose forward and backward passes run on the tuned kernels.

It may import `runtime` and what lies below it.
"""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "kernelsweep.torch needs PyTorch; install kernelsweep with the extra torch", name="torch"
    )

from kernelsweep.torch.layers import Conv2d, Linear
from kernelsweep.torch.losses import CosineEmbeddingLoss, KLDivLoss, L1Loss
from kernelsweep.torch.operators import operator

__all__ = ["Conv2d", "CosineEmbeddingLoss", "KLDivLoss", "L1Loss", "Linear", "operator"]
