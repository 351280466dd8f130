"""cuSPARSE on CuPy arrays. Unlike CuPy's own wrappers, a CUDA graph can capture this."""

from collections.abc import Callable
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p

from kernelsweep import Array

from . import nvidia

NOT_TRANSPOSED, FLOAT32, INDEX_INT32, ZERO_BASED = 0, 0, 2, 0
CSR_FASTEST, CSR_REPRODUCIBLE = 2, 3  # CUSPARSE_SPMV_CSR_ALG1 and ALG2


def prepare_spmv(
    y: Array, ptr: Array, col: Array, val: Array, x: Array, algorithm: int
) -> Callable[[], None]:
    """Analyse a CSR matrix once, as a solver would, and return the product alone."""
    import cupy

    handle, matrix = nvidia.once_a_process("cusparse", "handle", _new_handle), c_void_p()
    _checked(
        "cusparseCreateCsr",
        byref(matrix),
        *map(c_int64, (y.size, x.size, val.size)),
        *map(nvidia.address, (ptr, col, val)),
        *(INDEX_INT32, INDEX_INT32, ZERO_BASED, FLOAT32),
    )
    one, zero = byref(c_float(1)), byref(c_float(0))
    product = (handle, NOT_TRANSPOSED, one, matrix, _dense(x), zero, _dense(y), FLOAT32, algorithm)
    nbytes = c_size_t()
    _checked("cusparseSpMV_bufferSize", *product, byref(nbytes))
    workspace = cupy.empty(nbytes.value + 1, cupy.uint8)

    def call(function: str) -> None:
        _checked("cusparseSetStream", handle, nvidia.current_stream())
        _checked(function, *product, nvidia.address(workspace))

    call("cusparseSpMV_preprocess")
    return lambda: call("cusparseSpMV")


def _dense(vector: Array) -> c_void_p:
    described = c_void_p()
    address = nvidia.address(vector)
    _checked("cusparseCreateDnVec", byref(described), c_int64(vector.size), address, FLOAT32)
    return described


def _new_handle() -> c_void_p:
    handle = c_void_p()
    _checked("cusparseCreate", byref(handle))
    return handle


def _checked(function: str, *arguments: object) -> None:
    nvidia.call("cusparse", function, *arguments, describe="cusparseGetErrorString")
