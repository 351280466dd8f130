"""cuBLAS on row-major CuPy arrays. Unlike CuPy's own wrappers, a CUDA graph can capture these."""

from ctypes import byref, c_float, c_size_t, c_void_p
from functools import cache
from typing import Any

from kernelsweep import Array

from . import nvidia

WORKSPACE_BYTES = 32 * 2**20  # what the cuBLAS manual recommends for Hopper
DATA_TYPES = {"float32": 0, "float16": 2, "bfloat16": 14}
COMPUTE_FP32, COMPUTE_TF32 = 68, 77
DEFAULT_ALGORITHM = -1


def gemm(
    c: Array,
    a: Array,
    b: Array,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float | Array = 1.0,
    tf32: bool = False,
) -> None:
    """c = alpha op(a) op(b), summed in float32. `alpha` may be a float32 on the device. `tf32`
    lets float32 operands be rounded for the tensor cores."""
    on_device = not isinstance(alpha, int | float)
    m, n = c.shape
    k = a.shape[0 if transpose_a else 1]
    # Read by columns, each matrix is its transpose: ask for c' = op(b)' op(a)'.
    _call(
        "cublasGemmEx",
        *(int(transpose_b), int(transpose_a), n, m, k),
        nvidia.address(alpha) if on_device else byref(c_float(alpha)),
        *_typed_matrix(b),
        *_typed_matrix(a),
        nvidia.address(_zero(c.device.id)) if on_device else byref(c_float(0)),
        *_typed_matrix(c),
        COMPUTE_TF32 if tf32 else COMPUTE_FP32,
        DEFAULT_ALGORITHM,
        scalars_on_device=on_device,
    )


def geam(c: Array, a: Array, *, transpose: bool = True) -> None:
    """c = the transpose of a, or a copy of it. For float32."""
    rows, columns = c.shape
    _call(
        "cublasSgeam",
        *(int(transpose), 0, columns, rows),
        *(byref(c_float(1)), *_matrix(a)),
        *(byref(c_float(0)), *_matrix(c)),
        *_matrix(c),
    )


def _matrix(array: Array) -> tuple[c_void_p, int]:
    return nvidia.address(array), array.shape[1]


def _typed_matrix(array: Array) -> tuple[c_void_p, int, int]:
    address, pitch = _matrix(array)
    return address, DATA_TYPES[array.dtype.name], pitch


def _new_handle_and_workspace() -> tuple[c_void_p, Any]:
    import cupy

    handle = c_void_p()
    _checked("cublasCreate_v2", byref(handle))
    return handle, cupy.cuda.Memory(WORKSPACE_BYTES)


@cache
def _zero(device_id: int) -> Array:
    import cupy

    return cupy.zeros((), cupy.float32)


def _call(function: str, *arguments: object, scalars_on_device: bool = False) -> None:
    import cupy

    device_id = cupy.cuda.get_device_id()
    handle, workspace = nvidia.once_a_process("cublas", device_id, _new_handle_and_workspace)
    _checked("cublasSetStream_v2", handle, nvidia.current_stream())
    # Setting the stream discards the workspace.
    _checked("cublasSetWorkspace_v2", handle, c_void_p(workspace.ptr), c_size_t(WORKSPACE_BYTES))
    _checked("cublasSetPointerMode_v2", handle, int(scalars_on_device))
    _checked(function, handle, *arguments)


def _checked(function: str, *arguments: object) -> None:
    nvidia.call("cublas", function, *arguments, describe="cublasGetStatusString")
