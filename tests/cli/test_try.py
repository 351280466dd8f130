"""The edit loop."""

import re

import numpy as np
from stored import OPERATION

CPU = ("--device", "cpu")


def test_it_starts_from_the_winner_and_sets_it_against_the_rival_and_the_last_try(measured_copy):
    said = measured_copy.command("try", "scale", "first", "--best", *CPU)
    winner = measured_copy.table("summary").set_index("implementation").config["first"]
    assert f"UNROLL={winner[-2]}" in said and "1 of 1 edge sizes" in said
    assert re.search(r"us ±[\d.]+%.*\dx over library \([\d.]+ us\)", said, re.DOTALL)
    said = measured_copy.command("try", "scale", "first", "UNROLL=7", "--no-edges", *CPU)
    assert re.search(rf"% since the last try \(.* with UNROLL={winner[-2]}\)", said)
    assert "edge" not in said


def test_it_takes_an_input_from_a_file(measured_copy):
    np.save(measured_copy.folder / "mine.npy", np.linspace(7, 8, 50, dtype=np.float32))
    measured_copy.edit("kernels/scale/second.c", "2 * x[i]", "2 * x[i] + (n == 50)")
    said = measured_copy.command("try", "scale", "second", "x=mine.npy", *CPU, status=1)
    assert "size mine" in said and "y[0] is 15.0, expected 14.0" in said


def test_a_source_that_cancels_the_sweep_or_misreads_a_buffer_is_named(measured_copy):
    measured_copy.edit("kernels/scale/second.c", "float* x", "double* x")
    said = measured_copy.command("try", "scale", "second", *CPU, status=1)
    assert "second.c, line 3: twice takes `double* x`, but x is float32" in said
    measured_copy.edit("kernels/include/inner.h", "UNUSED", "UNROLL")
    said = measured_copy.command("try", "scale", *CPU, status=2)
    assert "inner.h, line 1: this #define cancels the tuning parameter UNROLL" in said


def test_without_a_gpu_it_shows_what_the_compiler_made(measured_copy):
    plan = '@op.cuda("k.cu")\ndef gpu(plan, y): plan.launch("k", y, grid=1, block=64)\n'
    measured_copy.edit(OPERATION, "@op.baseline", f"{plan}@op.baseline")
    body = "__shared__ float s[64]; s[threadIdx.x] = y[0]; __syncthreads(); y[threadIdx.x] = s[1];"
    measured_copy.write("kernels/scale/k.cu", f"__global__ void k(float* y) {{ {body} }}")
    said = measured_copy.command("try", "scale", "gpu", *CPU)
    assert re.search(r"k: registers=[1-9]\d*, spill_bytes=0, static_shared_bytes=256", said)
    assert "st.shared" in measured_copy.command("try", "scale", "gpu", "--ptx", *CPU)


def test_configurations_with_one_binary_and_plan_are_timed_once(scaled):
    first, second = scaled.table("trials").query("implementation == 'first'").itertuples()
    assert (second.same_as, second.time_us) == (first.config, first.time_us)
