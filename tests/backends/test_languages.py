"""C, Fortran and OpenCL, compiled and run for real."""

import ctypes
import shutil
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from kernelsweep import Device
from kernelsweep.backends import gcc, opencl, pocl
from kernelsweep.backends.build import Build
from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core import machine
from kernelsweep.core.errors import Unavailable, WrongResult
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.declaration.sources import Source

KERNELS = Path(__file__).parents[2] / "kernels"
needs_fortran = pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")

DOUBLING = """
import numpy as np
from kernelsweep import Operation

op = Operation(sizes={{"small": dict(n=1024)}})
op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
op.reference(y=np.float32)(lambda x: dict(y=2 * x))

@op.{language}(lambda: {source!r})
def kernel(plan, x, y, n):
    {steps}
"""
TWICE = """#include "factor.h"
kernel void twice(global float* y, global float* x, int n{more}) {{
    const int i = get_global_id(0);
    {body};
}}"""
LAUNCH = 'plan.launch("twice", y, x, n, grid=n // 64, block=64)'
RIGHT = "y[i] = FACTOR * x[i]"


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def executor(request):
    hardware = machine.this_cpu() if request.param == "cpu" else machine.visible_gpus()[0]
    with open_executor(hardware, machine.allowed_cores(2), timeout=120) as opened:
        yield opened


on_cpu = pytest.mark.parametrize("executor", ["cpu"], indirect=True)


def doubling(folder, language, source, steps, timed):
    folder.mkdir()
    (folder / "factor.h").write_text("#define FACTOR 2\n")
    declaration = DOUBLING.format(language=language, source=source, steps=steps)
    (folder / "operation.py").write_text(declaration)
    operation = catalogue.load(folder)
    problem = Problem(Declared(operation), Case("small", dict(n=1024)), seed=0, timed=timed)
    return problem, Entry(operation.implementations["kernel"], {})


def verify(executor, *declared):
    return executor.verify(*doubling(*declared, timed=False))


def check_vector_add(executor, name):
    operation = catalogue.load(KERNELS / "vector_add")
    implementation = operation.implementations[name]
    entry = Entry(
        implementation, {parameter: values[0] for parameter, values in implementation.tune.items()}
    )
    for case in operation.edge_cases():
        trial = executor.verify(Problem(Declared(operation), case, seed=0, timed=False), entry)
        assert trial.ok, f"{case.label}: {trial.message}"
    (case,) = operation.cases("smoke", executor.hardware.kind)
    trial = executor.trial(Problem(Declared(operation), case, seed=0), entry)
    assert trial.ok, trial.message
    # In microseconds: no device adds 12 MB in less than one, or needs a second.
    assert 1 < trial.time_us < 1e6


@on_cpu
@pytest.mark.parametrize(
    "name",
    [
        "openmp",
        pytest.param("fortran_openmp", marks=needs_fortran),
        pytest.param("fortran_openacc", marks=needs_fortran),
    ],
)
def test_compiled_vector_add_is_right_and_timed(executor, name):
    check_vector_add(executor, name)


def test_opencl_vector_add_is_right_and_timed(executor):
    check_vector_add(executor, "opencl")


def test_opencl_has_scratch_state_slices_copies_and_local_memory(executor, tmp_path):
    body = "t[i % 64] = x[i]; barrier(CLK_LOCAL_MEM_FENCE); y[i] += f * t[i % 64] + zeros[i]"
    source = TWICE.format(more=", float f, constant float* zeros, local float* t", body=body)
    steps = """
    staged, zeros = plan.scratch(n, np.float32), plan.state(n, np.float32)
    plan.copy(staged, x)
    plan.zero(y)
    for half in (slice(512), slice(512, n)):
        plan.launch("twice", y[half], staged[half], n, 2, zeros, grid=8, block=64, shared=256)
    """
    trial = verify(executor, tmp_path / "doubling", "opencl", source, steps)
    assert trial.ok, trial.message


@pytest.mark.parametrize(
    ("body", "steps", "status", "said"),
    [
        (RIGHT, LAUNCH, "ok", ""),
        (f"if (i != 7) {RIGHT}", LAUNCH, "wrong", "y[7] is nan"),
        (f"{RIGHT}; y[n] = 0", LAUNCH, "wrong", "past the end of y"),
        (f"{RIGHT}; x[i] = 0", LAUNCH, "wrong", "changes its input x"),
        ("y[i] = undeclared", LAUNCH, "compile_error", "undeclared"),
        (RIGHT, LAUNCH.replace("twice", "twize"), "launch_error", "did you mean 'twice'"),
        (RIGHT, LAUNCH.replace("x, n", "x"), "launch_error", "takes 3 arguments"),
        (RIGHT, LAUNCH.replace("x, n", "n, n"), "launch_error", "argument 2"),
        (RIGHT, LAUNCH.replace("x, n", "x, 0.5"), "launch_error", "0.5 does not fit"),
        (RIGHT, LAUNCH.replace("x, n", "x, 2**31"), "launch_error", "declared as int"),
        (RIGHT, LAUNCH.replace("block=64", "block=2**16"), "skipped", "INVALID_WORK"),
        (RIGHT, LAUNCH.replace("block=64", "shared=2**30"), "skipped", "local memory"),
        (RIGHT, LAUNCH.replace("y, x", "y, x[1:]"), "skipped", "can slice x only every"),
        (RIGHT, 'plan.constant("c", x)', "launch_error", "only in CUDA"),
    ],
)
def test_opencl_faults_are_named(executor, tmp_path, body, steps, status, said):
    source = TWICE.format(more="", body=body)
    trial = verify(executor, tmp_path / "doubling", "opencl", source, steps)
    assert trial.status == status, trial.message
    assert said in trial.message


@on_cpu
@needs_fortran
@pytest.mark.parametrize(
    ("statement", "status"),
    [("y = FACTOR * x", "ok"), ("y = x", "wrong"), ("y = = x", "compile_error")],
)
def test_fortran_is_preprocessed_and_judged(executor, tmp_path, statement, status):
    source = f"""#include "factor.h"
module doubling
    use iso_c_binding
contains
    subroutine twice(y, x, n) bind(c)
        integer(c_int64_t), value :: n
        real(c_float) :: y(n), x(n)
        {statement}
    end subroutine
end module
"""
    trial = verify(executor, tmp_path / "doubling", "fortran", source, LAUNCH)
    assert trial.status == status, trial.message


@pytest.mark.parametrize(
    ("language", "setting", "hint"), [("c", "CC", "gcc"), ("fortran", "FC", "gfortran")]
)
def test_a_missing_compiler_says_how_to_get_one(monkeypatch, language, setting, hint):
    monkeypatch.setenv(setting, "no-such-compiler")
    with pytest.raises(Unavailable, match=f"no-such-compiler; install {hint}.*{language}_compiler"):
        gcc.version(language)


@pytest.mark.parametrize(
    ("banner", "flag"),
    [
        ("GNU Fortran (GCC) 13.2.0", "-fopenacc"),
        ("\nnvfortran 24.5-1 64-bit target", "-acc=multicore"),
        ("Cray Fortran : Version 17.0.0", "-hacc"),
    ],
)
def test_ftn_gets_the_flags_of_the_compiler_behind_it(monkeypatch, tmp_path, banner, flag):
    wrapper = tmp_path / "ftn"
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = --version ] && echo "{banner}" || echo "$@" >&2\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("FC", str(wrapper))
    monkeypatch.setattr(gcc, "entries_in", lambda _: {})  # the wrapper makes no library
    for text, wanted in (("!$ACC kernels", True), ("!$omp parallel", False)):
        program = gcc.compile_to(Build("fortran", Source("loop.F90", text)), tmp_path / "loop.so")
        assert (flag in program.log.split()) == wanted


def test_missing_pyopencl_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(opencl, "package_versions", lambda *names: {})
    with pytest.raises(Unavailable, match="the extra opencl"):
        opencl.version("opencl")


def test_a_device_without_an_opencl_runtime_says_how_to_get_one():
    with pytest.raises(Unavailable, match="no OpenCL runtime for Unheard-of GPU; it comes with"):
        opencl.open_queue(Device("gpu", "Unheard-of GPU", 1, 1))


@pytest.mark.parametrize(
    ("release", "name", "renamed"),
    [("3.0", b"generic", True), ("3.0", b"znver3", False), ("6.0", b"generic", False)],
)
def test_only_an_old_pocl_on_an_unknown_processor_gets_a_target(
    monkeypatch, release, name, renamed
):
    monkeypatch.setattr(pocl, "TARGETS", {"processor": b"any\0"})  # a word of every /proc/cpuinfo
    target = ctypes.create_string_buffer(name)
    record = (ctypes.c_int64 * pocl.RECORD_POINTERS)(-1, 0, 2**62, ctypes.addressof(target))
    platform = SimpleNamespace(version=f"OpenCL 3.0 PoCL {release}")
    pocl.name_the_processor(SimpleNamespace(platform=platform, int_ptr=ctypes.addressof(record)))
    assert target.value == (b"any" if renamed else name)


def test_the_wheel_of_pocl_still_needs_its_patch():
    installed = metadata.version("pocl-binary-distribution")
    assert installed.split(".")[0] == "3", (
        f"pocl-binary-distribution is now {installed}: backends/pocl.py patches only version 3, "
        "so it can go, with its tests"
    )


def test_opencl_cannot_skip_the_transfers_of_host_operands():
    operation = Operation(sizes={"one": dict(n=1)}, on_host=["x"])
    with pytest.raises(ValueError, match="on_host"):
        operation.opencl("kernel.cl")


@pytest.mark.parametrize(
    ("lapse", "said"),
    [("return", "never written"), ("y[n] = 0", "end of y"), ("x[n] = 0", "end of x")],
)
def test_an_opencl_finalist_that_lapses_in_its_samples_is_caught(executor, tmp_path, lapse, said):
    # `enter` makes one pass over the 512 copies, and each sample two.
    body = f"if (calls[i]++ > 3000) {{ {lapse}; }} {RIGHT}"
    steps = 'plan.launch("twice", y, x, n, plan.state(n, np.int32), grid=n // 64, block=64)'
    source = TWICE.format(more=", global int* calls", body=body)
    executor.call(Session.enter, *doubling(tmp_path / "late", "opencl", source, steps, True), 0)
    with pytest.raises(WrongResult, match=said):
        sample_and_finish(executor)
    executor.worker.call(Session.dismiss)


def test_gaps_that_the_host_leaves_between_opencl_launches_do_not_count(executor, tmp_path):
    declared = doubling(
        tmp_path / "gaps", "opencl", TWICE.format(more="", body=RIGHT), LAUNCH, True
    )
    samples = executor.call(Session.enter, *declared, 0)
    executor.worker.call(Session.dismiss)
    samples.seconds += [1.0] * 3 + [1.2] * 6
    assert samples.time == {"gpu": 1.0, "cpu": 1.2}[executor.hardware.kind]


def sample_and_finish(executor):
    for _ in range(9):
        executor.worker.call(Session.sample, 0)
    executor.worker.call(Session.finish, 0)
