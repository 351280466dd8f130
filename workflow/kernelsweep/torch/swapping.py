"""Puts the kernels under an existing model."""

from torch import nn

from kernelsweep.torch.convolution import Conv2d
from kernelsweep.torch.functions import FLOATS, HALVES, KernelModule
from kernelsweep.torch.layers import Layer
from kernelsweep.torch.linear import Linear
from kernelsweep.torch.losses import CosineEmbeddingLoss, KLDivLoss, L1Loss
from kernelsweep.torch.rowwise import CrossEntropyLoss, RMSNorm, Softmax

MODULES = Linear, Conv2d, RMSNorm, Softmax, CrossEntropyLoss, L1Loss, KLDivLoss, CosineEmbeddingLoss
OURS: dict[type, type[KernelModule]] = {getattr(nn, each.__name__): each for each in MODULES}


def swap(model: nn.Module) -> list[str]:
    """Replaces the supported modules in place, and returns their names.

    They keep their parameters and hooks. A float32 `Linear` or `Conv2d` stays as it is, since ours
    would round it to 16 bits. A call that the kernels cannot take goes to PyTorch's own code.
    """
    names = []
    for name, module in model.named_modules():
        theirs, ours = type(module), OURS.get(type(module))
        if ours is None or "forward" in vars(module):
            continue
        dtypes = HALVES if issubclass(ours, Layer) else FLOATS
        if any(each.dtype not in dtypes for each in module.parameters(recurse=False)):
            continue
        module.__class__ = ours
        if module.lack():
            module.__class__ = theirs
        else:
            module.is_swapped = True
            names.append(name)
    return names
