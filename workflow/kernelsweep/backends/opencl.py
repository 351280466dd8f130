"""Find an OpenCL device and build a program for it.

Only an OpenCL runtime can compile for its device. So compiling ahead merely stores the build, and
the worker compiles it, through the runtime's own cache.
"""

import json
import os
import tempfile
import warnings
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from kernelsweep.backends import pocl
from kernelsweep.backends.build import Build, Program, Snapshot, named, shorten
from kernelsweep.backends.nvrtc import OVER_LIMIT
from kernelsweep.core.device import Device
from kernelsweep.core.errors import CompileError, Unavailable
from kernelsweep.core.files import digest, read_json
from kernelsweep.core.machine import package_versions

VENDORS = Path("/etc/OpenCL/vendors")
NO_CACHE: Any = False  # of PyOpenCL; its annotations do not know this value
HOW_TO_GET = {
    "cpu": "install kernelsweep with the extra opencl, which brings PoCL",
    "gpu": f"it comes with the NVIDIA driver, and needs nvidia.icd in {VENDORS}",
}
TOO_OLD = "this PoCL does not know the processor; install PoCL 6 or later, from conda-forge say"


def version(language: str) -> str:
    packages = package_versions("pyopencl", "pocl-binary-distribution")
    if "pyopencl" not in packages:
        raise Unavailable("PyOpenCL is not installed; install kernelsweep with the extra opencl")
    drivers = sorted(path.name for path in VENDORS.glob("*.icd"))
    return ", ".join([*(f"{name} {number}" for name, number in packages.items()), *drivers])


def own_options(build: Build) -> list[str]:
    return ["-cl-kernel-arg-info"]


def compile_to(build: Build, path: Path) -> Program:
    # NVIDIA's cache does not look into headers, so their digest goes into the text.
    headers = digest([header.text for header in build.includes().headers])
    text = f"// {headers}\n{named(build.source.name, build.source.text)}"
    options = [*own_options(build), *build.options]
    path.write_text(json.dumps([text, options, Snapshot.of(build, name_lines=True)]))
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

    text, given, (files, folders) = read_json(path)
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        # Without headers the options stay the same from run to run, so the runtime's cache hits.
        links = Snapshot(files, folders).write(Path(temporary)) if files else []
        searched = [word for link in links for word in ("-I", str(link))]
        try:
            return cl.Program(queue.context, text).build([*searched, *given], cache_dir=NO_CACHE)
        except cl.Error as error:
            log = shorten(str(error).partition("(source saved as")[0])
            if "unknown target CPU" in log:
                raise Unavailable(TOO_OLD) from error
            raise (Unavailable if OVER_LIMIT.search(log) else CompileError)(log) from error
