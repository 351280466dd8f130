"""Faults that leave the result right are found by compute-sanitizer."""

import shutil

import pytest

from kernelsweep.pipeline.stages.sanitize import FOUND_ERRORS, verdict_of

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"one": dict(n=64)})
    op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=x))

    for name in ("clean", "reads_past_end", "races", "reads_scratch"):
        def launch(plan, y, x, n, kernel=name):
            plan.launch(kernel, y, x, plan.scratch(n, np.float32), block=n)
        launch.__name__ = name
        op.cuda("kernels.cu")(launch)
"""
KERNELS = """
    #define KERNEL(name) __global__ void name(float* y, volatile float* x, volatile float* scratch)
    #define COPY y[threadIdx.x] = x[threadIdx.x]
    KERNEL(clean) { COPY; }
    KERNEL(reads_past_end) { COPY; scratch[threadIdx.x] = x[threadIdx.x + 1]; }
    KERNEL(reads_scratch) { COPY; scratch[threadIdx.x] = scratch[threadIdx.x] + 1; }
    KERNEL(races) {
        __shared__ volatile float slots[64];
        slots[threadIdx.x] = x[0];
        COPY;
        scratch[threadIdx.x] = slots[63 - threadIdx.x];
    }
"""


@pytest.fixture
def subtle(project):
    project.write("kernels/subtle/operation.py", DECLARATION)
    project.write("kernels/subtle/kernels.cu", KERNELS)
    return project


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer")
def test_findings_reach_the_tables_and_the_report(subtle):
    subtle.run("sanitize", devices="gpu", status=1)
    checks = subtle.table("checks").query("status != 'ok'")
    found = set(zip(checks.implementation, checks.check, strict=True))
    wanted = {
        ("reads_past_end", "memcheck"),
        ("races", "racecheck"),
        ("reads_scratch", "initcheck"),
    }
    assert wanted <= found
    assert "clean" not in set(checks.implementation)
    assert "Invalid __global__ read" in (subtle.folder / "reports/correctness.html").read_text()


def test_without_a_gpu_it_says_that_nothing_was_sanitized(subtle):
    assert "Nothing was sanitized: no CUDA kernel ran" in subtle.run("sanitize")


UNSUPPORTED = "Error: Device not supported. Please refer to the documentation"
WARP_RACE = "Warning: Race reported between Write access at k+0x70"


@pytest.mark.parametrize(
    ("status", "lines", "verdict"),
    [
        (0, ["ERROR SUMMARY: 0 errors"], "ok"),
        (0, ["RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"], "ok"),
        (0, [WARP_RACE, "RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)"], "wrong"),
        (FOUND_ERRORS, [UNSUPPORTED, "ERROR SUMMARY: 1 error"], "skipped"),
        (FOUND_ERRORS, [UNSUPPORTED, "Invalid __global__ read of size 4 bytes"], "wrong"),
        (FOUND_ERRORS, [UNSUPPORTED, "ERROR SUMMARY: 3 errors"], "wrong"),
        (1, [], "crashed"),
    ],
)
def test_only_the_tools_own_lines_give_the_verdict(status, lines, verdict):
    output = "Error: this is not supported, says the kernel\n"
    output += "".join(f"========= {line}\n" for line in lines)
    assert verdict_of("memcheck", status, output).status == verdict
