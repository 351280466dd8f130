"""What the gradients of the losses share.

Each takes the inputs of its loss and `g`, the gradient of that scalar. It writes the gradient of
the first input and, with `both`, that of the second; otherwise the second output is empty.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Operation, Plan, ceil_div

from . import launch, losses

# From the arrays and dimensions: both outputs, both inputs, and the factor of the reduction.
Describe = Callable[..., tuple[Buffer, Buffer, Buffer, Buffer, float]]


def upstream() -> Arrays:
    """Not 1, or a kernel that ignores it would pass."""
    return dict(g=np.array(-1.75, np.float32))


def if_wanted(gradient: Array, both: bool) -> Array:
    return gradient if both else gradient[:0]


def written(da: Buffer, db: Buffer) -> list[Buffer]:
    return [da, db] if db.size else [da]


def declare_implementations(op: Operation, describe: Describe) -> None:
    """For a loss that sums one term over two arrays."""

    def record(plan: Plan, widest: int, g: Buffer, BLOCK: int, **values: Any) -> None:
        da, db, a, b, scale = describe(**values)
        width = launch.vector_width(widest, a, b, *written(da, db))
        kernel, blocks = f"gradients<{width}, {db.size > 0:d}>", ceil_div(a.size, BLOCK * width)
        plan.launch(kernel, da, db, a, b, g, a.size, scale, grid=blocks, block=BLOCK)

    @op.cuda("gradients.cu", tune=dict(BLOCK=[256, 1024]))
    def plain(plan: Plan, **values: Any) -> None:
        """A thread for each element."""
        record(plan, 1, **values)

    @op.cuda("gradients.cu", tune=dict(BLOCK=[256, 128, 512, 1024]))
    def wide(plan: Plan, **values: Any) -> None:
        """A thread moves 16 bytes of each array."""
        record(plan, 4, **values)

    @op.c("openmp.c", tune=dict(THREADS=launch.CPU_THREADS), where=launch.threads_fit)
    def openmp(plan: Plan, g: Buffer, THREADS: int, **values: Any) -> None:
        """One pass, in SIMD lanes on each thread."""
        da, db, a, b, scale = describe(**values)
        plan.launch("gradients", da, db if db.size else None, a, b, g, a.size, scale, THREADS)


def torch_backward(
    torch: ModuleType,
    loss: Callable[[Array, Array], Array],
    inputs: Arrays,
    g: Array,
    both: bool,
) -> Callable[[], Arrays]:
    """Autograd's backward pass alone. `inputs` has each under the name of its gradient."""
    a, b = (each.detach() for each in inputs.values())
    with torch.enable_grad():
        value = loss(a.requires_grad_(), b.requires_grad_(both))

    def backward() -> Arrays:
        found = torch.autograd.grad(value, (a, b) if both else a, g, retain_graph=True)
        return dict(zip(inputs, found, strict=False))

    return backward


def torch_compiled_backward(
    torch: ModuleType,
    loss: Callable[..., Array],
    inputs: Arrays,
    g: Array,
    both: bool,
    *labels: Array,
    **options: Any,
) -> Callable[[], Arrays]:
    """The compiler keeps of the forward pass only what the gradients need."""
    names = tuple(inputs)[: 1 + both]
    tensors = *inputs.values(), g, *labels
    return losses.torch_compiled(torch, _gradients, *tensors, loss=loss, names=names, **options)


def _gradients(
    a: Array, b: Array, g: Array, *labels: Array, loss: Any, names: tuple[str, ...], **options: Any
) -> Arrays:
    import torch

    pull_back = torch.func.vjp(lambda x, y: loss(x, y, *labels, **options), a, b)[1]
    return dict(zip(names, pull_back(g)[: len(names)], strict=True))


def cupy_slopes(
    cupy: ModuleType,
    slopes: tuple[str, str],
    arguments: tuple[Array, Array, Array, float],
    outputs: tuple[Array, Array],
) -> Callable[[], None]:
    """`slopes` are expressions in x and y; `arguments` are those two, g and the scale."""
    wanted = [each for each in outputs if each.size]
    names = ["dx", "dy"][: len(wanted)]
    kernel = cupy.ElementwiseKernel(
        "T x, T y, T g, T scale",
        ", ".join(f"T {name}" for name in names),
        ";".join(f"{name} = g * scale * ({slopes[i]})" for i, name in enumerate(names)),
        "slopes",
    )

    def run() -> None:
        kernel(*arguments, *wanted)

    return run
