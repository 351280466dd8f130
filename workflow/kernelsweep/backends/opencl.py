"""Find an OpenCL device and build a program for it.

Only an OpenCL runtime can compile for its device. So compiling ahead merely stores the build, and
the worker compiles it, through the runtime's own cache.
"""

import os
import pickle
import tempfile
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from kernelsweep.backends import pocl
from kernelsweep.backends.build import Build, Program, lay_out, shorten
from kernelsweep.backends.nvrtc import OVER_LIMIT
from kernelsweep.device import Device
from kernelsweep.errors import CompileError, Unavailable
from kernelsweep.machine import package_versions

VENDORS = Path("/etc/OpenCL/vendors")
NO_CACHE: Any = False  # of PyOpenCL; its annotations do not know this value
HOW_TO_GET = {
    "cpu": "install kernelsweep with the extra opencl, which brings PoCL",
    "gpu": f"it comes with the NVIDIA driver, and needs nvidia.icd in {VENDORS}",
}
TOO_OLD = "this PoCL does not know the processor; install PoCL 6 or later, from conda-forge say"


def version(language: str = "opencl") -> str:
    packages = package_versions("pyopencl", "pocl-binary-distribution")
    if "pyopencl" not in packages:
        raise Unavailable("PyOpenCL is not installed; install kernelsweep with the extra opencl")
    drivers = sorted(path.name for path in VENDORS.glob("*.icd"))
    return ", ".join([*(f"{name} {number}" for name, number in packages.items()), *drivers])


def compile_to(build: Build, path: Path) -> Program:
    path.write_bytes(pickle.dumps(build))
    return Program("opencl", path)


@cache
def open_queue(device: Device) -> Any:
    """A queue that times its commands, on the same hardware as `device`."""
    if device.kind == "cpu":  # PoCL ignores the affinity mask; the name changed in version 4
        for name in ("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"):
            os.environ[name] = str(device.multiprocessors)
    import pyopencl as cl

    wanted = cl.device_type.CPU if device.kind == "cpu" else cl.device_type.GPU
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there are none
        platforms = []
    for candidate in (each for platform in platforms for each in platform.get_devices()):
        # NVIDIA's runtime follows CUDA_VISIBLE_DEVICES, so the first of that name is ours.
        if candidate.type & wanted and (device.kind == "cpu" or candidate.name == device.name):
            pocl.name_the_processor(candidate)
            timed = cl.command_queue_properties.PROFILING_ENABLE
            return cl.CommandQueue(cl.Context([candidate]), properties=timed)
    raise Unavailable(f"no OpenCL runtime for {device.name}; {HOW_TO_GET[device.kind]}")


@lru_cache(maxsize=32)  # even a hit in PoCL's own cache takes 0.2 s
def build_program(queue: Any, path: Path) -> Any:
    import pyopencl as cl

    build: Build = pickle.loads(path.read_bytes())
    source = build.source
    # NVIDIA's cache does not look into headers, so the digest goes into the text.
    text = f'// {source.digest}\n#line 1 "{source.name}"\n{source.text}'
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        options = ["-cl-kernel-arg-info", *build.define_flags, *build.flags]
        if source.headers:
            options += ["-I", str(lay_out(build, Path(temporary)).parent)]
        try:
            return cl.Program(queue.context, text).build(options, cache_dir=NO_CACHE)
        except cl.Error as error:
            log = shorten(str(error).partition("(source saved as")[0])
            if "unknown target CPU" in log:
                raise Unavailable(TOO_OLD) from error
            raise (Unavailable if OVER_LIMIT.search(log) else CompileError)(log) from error
