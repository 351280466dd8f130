"""CUB's device-wide scan, called directly. CUB is a library of templates, so this needs nvcc."""

import ctypes
import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable
from functools import cache

from kernelsweep import Array, Unavailable, cache_folder

from . import nvidia

SOURCE = """
#include <cub/device/device_scan.cuh>

extern "C" const char* inclusive_sum(void* workspace, size_t* bytes, const int* values, int* sums,
                                     int n, cudaStream_t stream) {
    const cudaError_t status =
        cub::DeviceScan::InclusiveSum(workspace, *bytes, values, sums, n, stream);
    return status ? cudaGetErrorString(status) : nullptr;
}
"""


def prepare_inclusive_sum(sums: Array, values: Array) -> Callable[[], None]:
    """For int32. Allocates the workspace and returns the scan alone."""
    import cupy

    scan = _library(cupy.cuda.Device().compute_capability).inclusive_sum
    scan.restype = ctypes.c_char_p
    nbytes = ctypes.c_size_t()

    def call(workspace: ctypes.c_void_p | None) -> None:
        arrays = nvidia.address(values), nvidia.address(sums)
        if failure := scan(
            workspace, ctypes.byref(nbytes), *arrays, values.size, nvidia.current_stream()
        ):
            raise RuntimeError(f"cub::DeviceScan: {failure.decode()}")

    call(None)  # asks for the size of the workspace
    workspace = cupy.empty(nbytes.value, cupy.uint8)
    return lambda: call(nvidia.address(workspace))


@cache
def _library(capability: str) -> ctypes.CDLL:
    nvcc = shutil.which("nvcc")
    if nvcc is None:
        raise Unavailable("nvcc is not on the PATH; it comes with the CUDA toolkit")
    version = subprocess.run([nvcc, "--version"], capture_output=True, check=False).stdout
    key = hashlib.sha256(version + SOURCE.encode()).hexdigest()[:16]
    library = cache_folder() / f"cub-sm_{capability}-{key}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_suffix(f".{os.getpid()}")
        source = partial.with_name(f"{partial.name}.cu")
        source.write_text(SOURCE)
        options = [f"-arch=sm_{capability}", "-O2", "-shared", "-Xcompiler=-fPIC"]
        built = subprocess.run(
            [nvcc, *options, "-o", partial, source], capture_output=True, text=True, check=False
        )
        source.unlink()
        if built.returncode:
            raise Unavailable(f"nvcc cannot build CUB: {built.stderr[:1000]}")
        partial.replace(library)
    return ctypes.CDLL(str(library))
