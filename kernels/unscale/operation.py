"""Completes a product of operands from `scale_to_half`:
y[s, p, c] = act(x[s, p, c] 2^(of_samples[s] + of_channels[c] + shift) + bias[c]).

x is float32 or float16, and y float32. The bias is optional, and act is ReLU or the identity.
"""

from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan, Shapes, ceil_div

from ..families import columns, launch, sampling
from ..gemm import numerics


def shapes(samples: int, positions: int, channels: int) -> Shapes:
    x = samples, positions, channels
    return dict(x=x, of_samples=(samples,), of_channels=(channels,), bias=(channels,), y=x)


op = Operation(
    sizes={"rows": dict(samples=8192, positions=1, channels=3072, biased=True)},
    smoke_sizes={"small": dict(samples=1024, positions=1, channels=1024)},
    edge_sizes=[
        dict(samples=1, positions=1, channels=1, shift=-28),
        dict(samples=67, positions=3, channels=7, biased=True, activation="relu"),
        dict(samples=5, positions=101, channels=36, dtype="float16", shift=3),
        dict(samples=9, positions=31, channels=6, dtype="float16", biased=True),
    ],
    defaults=dict(dtype="float32", biased=False, activation="identity", shift=0),
    any_alignment=True,
    shapes=shapes,
)


@op.inputs
def inputs(rng: Generator, xp: ModuleType, dtype: str, biased: bool, **sizes: Any) -> Arrays:
    samples, positions, channels = (sizes[each] for each in ("samples", "positions", "channels"))
    return dict(
        x=sampling.normal(rng, xp, samples, positions, channels).astype(dtype),
        of_samples=rng.integers(58, 62, samples, np.int32),
        of_channels=rng.integers(-62, -58, channels, np.int32),
        **(dict(bias=sampling.normal(rng, xp, channels)) if biased else {}),
    )


@op.reference(y=np.float32)
def reference(
    xp: ModuleType,
    x: Array,
    of_samples: Array,
    of_channels: Array,
    shift: int,
    activation: str,
    bias: Array = 0,
) -> Arrays:
    y = xp.ldexp(x, of_samples[:, None, None] + of_channels + shift) + bias
    return dict(y=numerics.activate(xp, y, activation))


@op.cuda("one_pass.cu", tune=dict(BLOCK=[256]))
def one_pass(plan: Plan, x: Buffer, y: Buffer, activation: str, BLOCK: int, **values: Any) -> None:
    """A thread takes a few neighbouring channels."""
    _, positions, channels = x.shape
    width = columns.access(channels, x, y)
    plan.require(activation in ("identity", "relu"), f"there is no {activation} here")
    launch.define_element(plan, x.dtype)
    plan.define(ACCESS=width)
    plan.launch(
        "unscale",
        *(y, x, values["of_samples"], values["of_channels"], values.get("bias"), values["shift"]),
        *(activation == "relu", x.size, positions * channels, channels),
        grid=ceil_div(x.size, width * BLOCK),
        block=BLOCK,
    )


@op.baseline(on="gpu")
def torch_eager(
    torch: ModuleType,
    x: Array,
    of_samples: Array,
    of_channels: Array,
    shift: int,
    activation: str,
    bias: Array = None,
) -> Array:
    """The same steps in PyTorch."""
    y = torch.ldexp(x.float(), of_samples[:, None, None] + (of_channels + shift))
    y = y if bias is None else y.add_(bias)
    return y.relu_() if activation == "relu" else y
