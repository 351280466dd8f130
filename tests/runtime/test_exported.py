"""`export --format library`: built with CMake outside the project, and run."""

import shutil
import subprocess

import ml_dtypes
import numpy as np
import pytest
from projects import Project

from kernelsweep.backends.build import plan_and_build
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.error_measure import components
from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.problem import Expected
from kernelsweep.declaration.shapes import ShapeInference
from kernelsweep.declaration.space import default_config
from kernelsweep.results.winners import Winner
from kernelsweep.runtime.exported import answers
from kernelsweep.runtime.exported.writing import Served, library_files

pytestmark = pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(
        sizes={"small": dict(n=100, mode="sum"), "large": dict(n=2_000_001, mode="mean")},
        shapes=lambda n: dict(x=(n,), y=(n,), total=()),
    )
    op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32), y=rng.random(n, np.float32)))

    @op.reference(y=np.float32, total=np.float64)
    def reference(x, y, mode):
        return dict(y=y - 2 * x, total=getattr(x, mode)())

    @op.c("steps.c", tune=dict(STEP=[1, 2]), where=lambda n, STEP: (n > 100) == (STEP == 2),
          flags=["-Ivendor headers"])
    def steps(plan, x, y, total, n, mode):
        sums = plan.scratch(2, np.float64)
        plan.zero(sums)
        plan.launch("update", y, sums[1:], x, n, 1 / n if mode == "mean" else 1.0)
        plan.copy(total, sums[1:])
"""
SOURCE = """
    #include <factor.h>
    int step(void) { return STEP; }
    void update(float* y, double* sum, const float* x, int n, double weight) {
        double own = 0;
        #pragma omp parallel for reduction(+ : own)
        for (int i = 0; i < n; ++i) y[i] -= FACTOR * x[i], own += x[i];
        *sum += weight * own;
        if (step() != 1 + (n > 100)) y[0] = 1e9;
    }
"""
PROGRAM = """
    #include "my_op.h"
    #include <cstdio>
    extern "C" int step() { return 0; }
    alignas(64) float x[128] = {1, 2}, y[128];
    alignas(64) double total;
    int main() {
        const int right = my_op_run(x, y, &total, 100, "sum");
        std::printf("%d %g %g %d %d %d %d", right, y[1], total, my_op_run(x, y, &total, 99, "sum"),
                    my_op_run(x, y, &total, 100, "mean"), my_op_run(x + 1, y, &total, 100, "sum"),
                    my_op_run(y, y, &total, 100, "sum"));
    }
"""
LISTS = """
    cmake_minimum_required(VERSION 3.20)
    project(program C CXX)
    enable_testing()
    add_subdirectory(my-op)
    add_executable(program main.cpp)
    target_link_libraries(program kernelsweep::my_op)
"""


def said_by(folder, command, status=0):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_a_c_operation_builds_elsewhere_and_its_check_can_fail(tmp_path):
    project, user = Project(tmp_path / "project"), Project(tmp_path / "a program")
    project.write("kernels/my-op/operation.py", DECLARATION)
    project.write("kernels/my-op/steps.c", SOURCE)
    project.write("vendor headers/factor.h", "#define FACTOR 2")
    project.write("config/config.yaml", "devices: cpu")
    export = "export", "my-op", "--format", "library", "--to", user.folder
    project.run("tables")
    assert "at small, large" in project.command(*export)
    project.edit("vendor headers/factor.h", "2", "(2)")
    assert "has no verified winner" in project.command(*export, status=2)
    shutil.rmtree(project.folder)

    files = [each for each in user.folder.rglob("*") if each.is_file()]
    assert sum(each.stat().st_size for each in files) < 2**21
    assert not any(bytes(tmp_path) in each.read_bytes() for each in files)
    user.write("main.cpp", PROGRAM), user.write("CMakeLists.txt", LISTS)
    build = "cmake -S . -B build && cmake --build build && ctest --test-dir build -V"
    assert "large: right" in said_by(user.folder, build)
    assert said_by(user.folder, "build/program") == "0 -4 3 -1 -1 -2 -2"
    user.edit("my-op/sources/project/vendor headers/factor.h", "2", "2.001f")
    assert "sampled elements are wrong" in said_by(user.folder, build, status=8)


@pytest.mark.parametrize("dtype", ["f8", "f2", "c8", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_stored_ranges_hold_what_is_right_and_nothing_else(dtype):
    dtype = np.dtype(dtype)
    right = np.array([0, -0.0, 1, -2, np.nan, 4]).astype(dtype)
    wrong = np.array([1, np.nan, -1, -4, 448, np.inf]).astype(dtype)
    rows = answers.sampled(Expected(dtype, [right.astype("c16" if dtype == "c8" else "f8")]), 0.13)

    def passes(values):
        flat = components(values)
        keys = answers._ordered(flat, flat.dtype)[rows[:, 0]]
        inside = rows[(rows[:, 1] <= keys) & (keys <= rows[:, 2]), 0]
        return np.isin(np.arange(flat.size), inside).reshape(values.size, -1).all(axis=1)

    assert passes(right).all() and passes(np.copysign(right.real, -1).astype(dtype))[4]
    assert not passes(wrong).any()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("name", ["conv2d_fp16", "rotate", "point_in_polygon_host"])
def test_cuda_plans_compile_without_a_gpu(name, tmp_path):
    operation, device = catalogue.load(SHIPPED / "kernels" / name), COMPILE_TARGETS[-1]
    implementation = [i for i in operation.implementations.values() if i.language == "cuda"][-1]
    dimensions = operation.cases("smoke", "gpu")[0].dimensions
    buffers = list(ShapeInference(operation).layout(dimensions).values())
    config = default_config(implementation, values := {**dimensions, "device": device})
    plan, build = plan_and_build(operation, implementation, config, values, buffers)
    winner = Winner("h100", "measured", name, "smoke", implementation.name, "cuda", 1, {}, config)
    program = compile_cached(build)
    served = Served(winner, dimensions, buffers, 16, plan, build, program, {})
    for path, content in library_files(operation, device, [served]).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
    warnings = "'-Wall -Werror'"
    said_by(tmp_path, f"cmake -S . -B build -G 'Unix Makefiles' -DCMAKE_C_FLAGS={warnings}")
    said_by(tmp_path / "build", f"make {name}_library check.o")
    binary = (tmp_path / f"build/libkernelsweep_{name}.a").read_bytes()
    assert all(binary.count(program.entries[s.kernel].symbol.encode()) > 1 for s in plan.launches)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["gemm_fp16", "l1_loss", "rotate"])
def test_cuda_libraries_pass_their_check(name, project):
    project.run("tables", devices="gpu", suite="smoke", operations=name)
    project.command("export", name, "--format", "library")
    build = "cmake -S . -B build && cmake --build build && ctest --test-dir build -V"
    assert ": right" in said_by(project.folder / "exports" / name, build)
