"""Export operations as C libraries, build and check them outside the project, and time them.

python benchmarks/exported.py gemm_fp16 l1_loss

It needs a GPU, CMake and nvcc. Each time is set against that of the same winner in the results.
"""

import argparse
import ctypes
import math
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cupy
import torch
from graph_timing import copies_for, in_graphs

import kernelsweep
from kernelsweep.bench.timing import FINAL
from kernelsweep.core.paths import SHIPPED
from kernelsweep.core.records import assignments
from kernelsweep.declaration import catalogue, problem
from kernelsweep.declaration.plan import ALIGNMENT, ceil_div

NUMBERS: dict[str, Any] = {
    "int64_t": ctypes.c_int64,
    "int": ctypes.c_int,
    "double": ctypes.c_double,
}


def built(name: str, parent: Path) -> Path:
    export = "export", name, "--format", "library", "--to", parent
    subprocess.run([sys.executable, "-m", "kernelsweep", *export], check=True)
    quietly = partial(subprocess.run, check=True, cwd=parent / name, stdout=subprocess.DEVNULL)
    quietly(["cmake", "-S", ".", "-B", "build", "-DBUILD_SHARED_LIBS=ON"])
    quietly(["cmake", "--build", "build", "--parallel"])
    quietly(["ctest", "--test-dir", "build"])
    print(f"{name} passes its own check")
    return parent / name


def entry_point(name: str, folder: Path, header: str) -> Callable[[dict[str, Any]], None]:
    """Takes arrays and dimensions by name."""
    function = ctypes.CDLL(str(folder / "build" / f"libkernelsweep_{name}.so"))[f"{name}_run"]
    (declared,) = re.findall(rf"int {name}_run\((.*), struct", header)
    kinds, names = zip(*(each.rsplit(" ", 1) for each in declared.split(", ")), strict=True)
    function.argtypes = [NUMBERS.get(each, ctypes.c_void_p) for each in (*kinds, "stream")]

    def plain(value: Any) -> Any:
        if isinstance(value, cupy.ndarray):
            return value.data.ptr
        return value.encode() if isinstance(value, str) else value

    def run(values: dict[str, Any]) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        if status := function(*(plain(values[each]) for each in names), stream):
            raise RuntimeError(f"{name}_run returned {status}")

    return run


def copies_of(array: cupy.ndarray, count: int) -> list[cupy.ndarray]:
    """In one allocation, as the workflow has them."""
    block = cupy.empty((count, ceil_div(array.nbytes, ALIGNMENT) * ALIGNMENT), "uint8")
    copies = [row[: array.nbytes].view(array.dtype).reshape(array.shape) for row in block]
    for each in copies:
        each[...] = array
    return copies


def compare(name: str, folder: Path) -> None:
    operation, kernel = catalogue.load(SHIPPED / "kernels" / name), kernelsweep.load(name)
    header = (folder / "include" / f"{name}.h").read_text()
    run = entry_point(name, folder, header)
    listed = re.findall(r"//   (.*)\n.*: (\S+) microseconds", header)
    stored = [(set(size.split(", ")), float(time)) for size, time in listed]
    for case in operation.cases("default", "gpu"):
        inputs = problem.make_inputs(operation, case, 0, cupy)
        operands = {key: cupy.asarray(each) for key, each in inputs.items()}
        operands[next(iter(operation.outputs))] = kernel(**operands)
        count = copies_for(sum(each.nbytes for each in operands.values()))
        pooled = {key: copies_of(each, count) for key, each in operands.items()}
        copies = [{key: each[turn] for key, each in pooled.items()} for turn in range(count)]
        own = set(assignments(case.dimensions).split(", "))  # the header lists only what is passed
        (results,) = (time for size, time in stored if size <= own)
        # One graph fills a sample, as in the workflow: the gap between two would count.
        copies *= math.ceil(FINAL["gpu"].sample_seconds * 1e6 / (count * results))
        calls = dict(
            exported=[partial(run, {**case.dimensions, **each}) for each in copies],
            loaded=[partial(kernel, **each) for each in copies],
        )
        exported, loaded = in_graphs(calls).values()
        print(
            f"{case.label:18}{exported:9.2f} µs, {exported / results - 1:+.1%} on the results, "
            f"{exported / loaded - 1:+.1%} on `load` beside it"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operations", nargs="+", metavar="operation")
    names = parser.parse_args().operations
    with TemporaryDirectory() as temporary:
        folders = [built(each, Path(temporary)) for each in names]
        print(torch.cuda.get_device_name())
        for each, place in zip(names, folders, strict=True):
            compare(each, place)
