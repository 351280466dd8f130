"""The inputs, the pieces of references and the tolerance that half-precision products share."""

from types import ModuleType

import numpy as np

from kernelsweep import Array, Arrays, Generator, Unavailable

from ..families import sampling


def uniform_halves(rng: Generator, xp: ModuleType, *shape: int, dtype: str = "float16") -> Array:
    return (sampling.uniform(rng, xp, *shape) * 2 - 1).astype(dtype)


def scale_input(factor: float) -> Arrays:
    return dict(scale=np.array([factor], np.float32))


def gradient_inputs(
    rng: Generator,
    xp: ModuleType,
    shape: tuple[int, ...],
    output: str,
    activation: str,
    dtype: str = "float16",
) -> Arrays:
    """The gradient `g` of the forward result and, behind ReLU, that `result`: half of it zeros."""
    arrays = dict(g=uniform_halves(rng, xp, *shape, dtype=dtype))
    if activation == "relu":
        arrays["result"] = xp.maximum(uniform_halves(rng, xp, *shape), 0).astype(output)
    return arrays


def activate(xp: ModuleType, values: Array, activation: str) -> Array:
    if activation == "gelu":
        return values / 2 * (1 + xp.tanh((2 / np.pi) ** 0.5 * (values + 0.044715 * values**3)))
    return xp.maximum(values, 0) if activation == "relu" else values


def masked(xp: ModuleType, gradient: Array, result: Array | None) -> Array:
    """The gradient ahead of the activation. Only ReLU has a `result` to consult."""
    return gradient if result is None else xp.where(result > 0, gradient, 0)


def require_bare(activation: str) -> None:
    if activation != "identity":
        raise Unavailable("the library's product has no mask")


def tolerance(depth: int) -> float:
    """Tensor cores truncate each time that they add 16 products to a float32 accumulator, by up to
    two units in the last place. So the error grows with the depth itself, not with its root."""
    return 1e-5 + depth / 16 * 2**-22
