"""A layer's matrix product: C = act(op(A) op(B) + bias), with float32 sums and one rounding.

All arrays are bfloat16, or all are float16. The `layout` is "nn" for A B, "nt" for A Bᵀ as in a
linear layer, or "tn" for Aᵀ B. The bias is optional, and act is the identity, ReLU or GELU in its
tanh form.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from kernelsweep import Array, Arrays, Buffer, Generator, Operation, Plan

from ..families import cublaslt, sampling
from ..gemm import matrix, mma, numerics, sliced, tiled
from ..gemm.pack import Packer
from ..gemm.problem import Product, Sizes

LINEAR: dict[str, Any] = dict(layout="nt", biased=True)


def shapes(m: int, n: int, k: int, layout: str) -> dict[str, tuple[int, ...]]:
    a, b = (k, m) if layout == "tn" else (m, k), (n, k) if layout == "nt" else (k, n)
    return dict(a=a, b=b, bias=(n,), c=(m, n))


def drawn_shape(rng: Generator) -> dict[str, Any]:
    """A linear layer, or one of its gradients: that of the weights sums over the tokens."""
    shape, layout = matrix.drawn_shape(rng), str(rng.choice(["nt", "nt", "nn", "tn"]))
    if layout == "tn":
        shape["m"], shape["k"] = shape["k"], shape["m"]
    return dict(shape, layout=layout, biased=bool(layout == "nt" and rng.random() < 0.5))


op = Operation(
    sizes={
        "4096": matrix.SQUARES["4096"],
        "8192": dict(matrix.SQUARES["8192"], layout="tn"),
        "8192x2304x768": dict(m=8192, n=2304, k=768, **LINEAR),
        "4096x14336x4096": dict(m=4096, n=14336, k=4096, **LINEAR, activation="gelu"),
        "32x4096x4096": dict(m=32, n=4096, k=4096, **LINEAR),
    },
    smoke_sizes=matrix.SMOKE_SIZES,
    edge_sizes=[
        dict(m=1, n=1, k=1),
        dict(m=67, n=5, k=131, biased=True, activation="relu", dtype="float16"),
        dict(m=29, n=264, k=328, **LINEAR),  # for the configurations that need few rows
        dict(m=264, n=200, k=136, **LINEAR, activation="gelu"),
        dict(m=131, n=136, k=4104),  # long enough to be split
        dict(m=1000, n=1001, k=1003, layout="tn"),
    ],
    ranges=drawn_shape,
    defaults=dict(layout="nn", dtype="bfloat16", biased=False, activation="identity"),
    any_alignment=True,
    shapes=shapes,
    flops=matrix.flops,
    unit="tensor_fp16",
)


@op.inputs
def inputs(
    rng: Generator, xp: ModuleType, m: int, n: int, k: int, layout: str, dtype: str, biased: bool
) -> Arrays:
    own = shapes(m, n, k, layout)
    names = ["a", "b", "bias"] if biased else ["a", "b"]
    return {name: sampling.normal(rng, xp, *own[name]).astype(dtype) for name in names}


@op.reference(c=lambda dtype: dtype)
def reference(
    xp: ModuleType, a: Array, b: Array, layout: str, activation: str, bias: Array = None
) -> Arrays:
    c = (a.T if layout == "tn" else a) @ (b.T if layout == "nt" else b)
    return dict(c=numerics.activate(xp, c if bias is None else c + bias, activation))


def transposes(layout: str) -> dict[str, Any]:
    return dict(transpose_a=layout == "tn", transpose_b=layout == "nt")


def describe(plan: Plan, a: Buffer, b: Buffer, c: Buffer, pack: Packer, **values: Any) -> Product:
    a, b = pack(a), pack(b)
    finish = dict(bias=values.get("bias"), activation=values["activation"])
    return matrix.product(c, a, b, **transposes(values["layout"]), **finish)


def measure(m: int, n: int, k: int, layout: str, **_: Any) -> Sizes:
    return Sizes(m, n, k, a_along_k=layout != "tn", b_along_k=layout == "nt")


tiled.declare(op, describe)  # ../gemm/README.md is the map of the kernels
sliced.declare(op, describe, measure)
mma.declare(op, "../gemm/matrix_mma.cu", describe)
matrix.declare_wgmma(op, "../gemm/matrix_wgmma.cu", describe, measure)


@op.baseline(on="gpu", tune=cublaslt.ALGORITHMS)
def cublaslt_matmul(
    a: Array, b: Array, c: Array, layout: str, activation: str, ALGORITHM: int, bias: Array = None
) -> Callable[[], None]:
    """The best of cuBLASLt's first eight algorithms, with the same epilogue."""
    finish = dict(bias=bias, activation=activation)
    return cublaslt.matmul(c, a, b, ALGORITHM, **transposes(layout), **finish)
