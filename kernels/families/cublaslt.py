"""cuBLASLt on row-major CuPy arrays, with a choice among the algorithms that it suggests."""

import math
import weakref
from collections.abc import Callable
from ctypes import (
    Structure,
    byref,
    c_float,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from typing import Any

from kernelsweep import Array, Unavailable

from . import nvidia
from .cublas import COMPUTE_FP32, DATA_TYPES, WORKSPACE_BYTES

ALGORITHMS = dict(ALGORITHM=list(range(8)))  # the space of a baseline: in the heuristic's order

# Attributes of a product, and of the preferences for its algorithm.
TRANSPOSE_A, TRANSPOSE_B, EPILOGUE, BIAS_POINTER = 3, 4, 7, 8
MOST_WORKSPACE, REDUCTION_SCHEMES, FIRST_ALIGNMENT = 1, 3, 5
EPILOGUES = {"identity": 0, "relu": 2, "gelu": 32}
NO_EPILOGUE, WITH_BIAS = 1, 4
REDUCE_IN_FLOAT32 = 2


class Suggestion(Structure):
    _fields_ = (
        ("algorithm", c_uint64 * 8),
        ("workspace", c_size_t),
        ("state", c_int),
        ("waves", c_float),
        ("reserved", c_int * 4),
    )


def matmul(
    c: Array,
    a: Array,
    b: Array,
    algorithm: int,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    bias: Array = None,
    activation: str = "identity",
) -> Callable[[], None]:
    """Prepares c = act(alpha op(a) op(b) + bias), summed in float32."""
    handle, workspace = nvidia.once_a_process("cublasLt", c.device.id, _new_handle_and_workspace)

    def run() -> None:
        operands = [(nvidia.address(x), own) for x, own in zip(arrays, layouts, strict=True)]
        _call(
            "cublasLtMatmul",
            *(handle, product, byref(c_float(alpha)), *operands[0], *operands[1]),
            *(byref(c_float(0)), *operands[2], *operands[3], byref(chosen)),
            *(c_void_p(workspace.ptr), c_size_t(WORKSPACE_BYTES), nvidia.current_stream()),
        )

    def made(kind: str, *arguments: object) -> c_void_p:
        _call(f"cublasLt{kind}Create", byref(pointer := c_void_p()), *arguments)
        weakref.finalize(run, _call, f"cublasLt{kind}Destroy", pointer).atexit = False
        return pointer

    def set_all(kind: str, target: c_void_p, attributes: dict[int, Any]) -> None:
        for key, value in attributes.items():
            _call(f"cublasLt{kind}SetAttribute", target, key, byref(value), c_size_t(sizeof(value)))

    # Read by columns, each matrix is its transpose: ask for c' = op(b)' op(a)'.
    arrays = b, a, c, c
    layouts = [made("MatrixLayout", *_layout(each)) for each in arrays]
    product = made("MatmulDesc", COMPUTE_FP32, DATA_TYPES["float32"])
    epilogue = EPILOGUES[activation] | (0 if bias is None else WITH_BIAS)
    attributes: dict[int, Any] = {TRANSPOSE_A: c_int(transpose_b), TRANSPOSE_B: c_int(transpose_a)}
    attributes[EPILOGUE] = c_uint32(epilogue or NO_EPILOGUE)
    if bias is not None:
        attributes[BIAS_POINTER] = nvidia.address(bias)
    set_all("MatmulDesc", product, attributes)

    wishes: dict[int, Any] = {MOST_WORKSPACE: c_uint64(WORKSPACE_BYTES)}
    for key, array in enumerate(arrays, FIRST_ALIGNMENT):
        wishes[key] = c_uint32(math.gcd(array.data.ptr, 256))
    if c.dtype.itemsize < 4:
        wishes[REDUCTION_SCHEMES] = c_uint32(REDUCE_IN_FLOAT32)
    set_all("MatmulPreference", preference := made("MatmulPreference"), wishes)

    suggestions, count = (Suggestion * len(ALGORITHMS["ALGORITHM"]))(), c_int()
    asked = handle, product, *layouts, preference, len(suggestions), suggestions, byref(count)
    _call("cublasLtMatmulAlgoGetHeuristic", *asked)
    if algorithm >= count.value:
        raise Unavailable(f"cuBLASLt suggests {count.value} algorithms here")
    chosen = suggestions[algorithm]
    return run


def _layout(array: Array) -> tuple[int, c_uint64, c_uint64, c_int64]:
    rows, columns = array.shape
    return DATA_TYPES[array.dtype.name], c_uint64(columns), c_uint64(rows), c_int64(columns)


def _new_handle_and_workspace() -> tuple[c_void_p, Any]:
    import cupy

    _call("cublasLtCreate", byref(handle := c_void_p()))
    return handle, cupy.cuda.Memory(WORKSPACE_BYTES)


def _call(function: str, *arguments: object) -> None:
    nvidia.call("cublasLt", function, *arguments, describe="cublasLtGetStatusString")
