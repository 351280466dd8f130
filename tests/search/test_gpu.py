"""Energy, resources and profiles on a real GPU."""

import json
import shutil

import pytest
from projects import Project

pytestmark = pytest.mark.gpu

SOURCE = """
extern "C" __global__ void twice(float *y, const float *x, int n) {
    int i = blockIdx.x * BLOCK + threadIdx.x;
    if (i < n) y[i] = 2 * x[i];
}
"""
OPERATION = """
import numpy as np
from kernel_tuner.observers.nvml import NVMLObserver
from kernelsweep import Operation, ceil_div

op = Operation(sizes={"16M": dict(n=2**24)}, flops=lambda n: n)

@op.inputs
def inputs(rng, n):
    return dict(x=rng.random(n, np.float32))

@op.reference(y=np.float32)
def reference(x):
    return dict(y=4 * x)

@op.cuda("twice.cu", tune=dict(BLOCK=[32, 256]))
def two_launches(plan, x, y, n, BLOCK):
    half = plan.scratch(n, np.float32)
    plan.launch("twice", half, x, n, grid=ceil_div(n, BLOCK), block=BLOCK)
    plan.launch("twice", y, half, n, grid=ceil_div(n, BLOCK), block=BLOCK)

@op.baseline
def cupy_multiply(xp, x, y):
    xp.multiply(x, 4, out=y)

op.metric("delay_product", "energy_mj * time_us")
op.observer(NVMLObserver(["temperature", "nvml_power"], continuous_duration=0.1))
"""
HAS_NCU = bool(shutil.which("ncu"))


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("gpu"))
    project.write("kernels/quadruple/twice.cu", SOURCE)
    project.write("kernels/quadruple/operation.py", OPERATION)
    targets = ["energy", *["profile"] * HAS_NCU]
    project.run(*targets, devices="gpu", objective="delay_product,time")
    return project


def test_energy_is_measured_for_winners_and_baselines(measured):
    rows = measured.table("summary")
    assert len(rows) == 2
    assert rows["power_w"].between(10, 2000).all()
    assert rows["idle_power_w"].between(1, 2000).all()
    assert list(rows["energy_mj"]) == pytest.approx(
        list(rows.power_w * rows.sustained_time_us / 1e3)
    )
    assert list(rows["gflop_per_j"]) == pytest.approx(list(rows.flops / rows.energy_mj / 1e6))
    assert list(rows["delay_product"]) == pytest.approx(list(rows.energy_mj * rows.time_us))
    assert (rows[["sustained_clock_mhz", "memory_clock_mhz", "temperature_c"]] > 0).all(axis=None)


def test_each_trial_has_its_energy_resources_and_observed_values(measured):
    trials = measured.table("trials").query("implementation == 'two_launches'")
    assert trials["metric_note"].isna().all(), trials["metric_note"].tolist()
    positive = ["energy_mj", "temperature", "nvml_power", "registers", "occupancy"]
    assert (trials[positive] > 0).all(axis=None)
    assert (trials[["spill_bytes", "shared_bytes"]] == 0).all(axis=None)
    assert trials["pareto"][trials["delay_product"].idxmin()]


@pytest.mark.skipif(not HAS_NCU, reason="needs Nsight Compute")
def test_each_launch_of_the_winner_is_profiled(measured):
    launches = measured.table("profiles")
    assert list(launches["kernel"]) == ["twice", "twice"]
    shares = ["memory_throughput", "dram_throughput", "compute_throughput", "achieved_occupancy"]
    assert ((launches[shares] > 0) & (launches[shares] <= 1)).all(axis=None)
    assert "long_scoreboard" in json.loads(launches["stalls"][0])
    assert (measured.folder / "results" / launches["report_file"][0]).stat().st_size
