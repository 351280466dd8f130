"""The energy counter's arithmetic on a simulated clock, and what ncu prints."""

import json
from types import SimpleNamespace

import pytest

from kernelsweep.bench import energy, nsight
from kernelsweep.core import machine
from kernelsweep.core.errors import MachineError
from kernelsweep.core.machine import Hardware

GPU = Hardware("gpu", "Some GPU", "GPU-0")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.013, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(energy, "time", clock)
    return clock


def window_under(clock, watts_in_step, period=0.1, stalls=False, is_limited=lambda watts: False):
    def read_joules():
        steps = int(clock.now / period)
        clock.sleep(0.02 if stalls and steps % 3 == 0 else 0.001)
        return sum(period * watts_in_step(step) for step in range(steps))

    ticks = energy.counter_ticks(read_joules)
    return energy.steady_window(ticks, clock.now, energy.WINDOW_SECONDS, is_limited)


def test_a_steady_load_takes_two_ticks_however_late_they_are_seen(clock):
    window = window_under(clock, lambda step: 400, stalls=True)
    assert len(window) == 3
    assert energy.watts(window) == pytest.approx(400)


@pytest.mark.parametrize("period", [0.02, 0.05, 0.25])
def test_a_counter_with_another_period_is_read_by_the_clock(clock, period):
    window = window_under(clock, lambda step: 400, period)
    assert energy.watts(window) == pytest.approx(400, rel=0.01)


def test_rising_power_is_waited_out(clock):
    assert energy.watts(
        window_under(clock, lambda step: min(100 * step + 100, 700))
    ) == pytest.approx(700)


def test_swinging_power_is_averaged(clock):
    window = window_under(clock, lambda step: 600 + 100 * (step % 2))
    assert len(window) > 10
    assert energy.watts(window) == pytest.approx(650, rel=0.01)


@pytest.mark.parametrize(("first_watts", "reasons"), [(770, 0), (527, energy.POWER_CAP)])
def test_the_power_limiters_first_swing_is_not_taken_for_steady(
    clock, monkeypatch, first_watts, reasons
):
    nvml = SimpleNamespace(
        nvmlDeviceGetEnforcedPowerLimit=lambda gpu: 700_000,
        nvmlDeviceGetCurrentClocksEventReasons=lambda gpu: reasons,
    )
    for module in (energy, machine):
        monkeypatch.setattr(module, "ask_gpu", lambda hardware, question: question(nvml, None))
    window = window_under(
        clock,
        lambda step: first_watts if step < 5 else 680 + 20 * (step % 2),
        is_limited=lambda watts: energy._is_limited(GPU, watts),
    )
    assert energy.watts(window) == pytest.approx(690)


def test_a_counter_that_stands_still_gives_a_reason_and_not_zero(clock):
    with pytest.raises(energy.NoReading, match="does not advance"):
        window_under(clock, lambda step: 0)


def test_a_gpu_without_a_counter_gives_a_reason(monkeypatch):
    def unsupported(gpu):
        raise NotImplementedError("Not Supported")

    library = SimpleNamespace(
        NVMLError=NotImplementedError,
        nvmlDeviceGetHandleByUUID=str,
        nvmlDeviceGetTotalEnergyConsumption=unsupported,
    )
    monkeypatch.setattr(energy, "nvml", lambda: library)
    row = energy.EnergyMeter(SimpleNamespace(hardware=GPU)).measure(None, None)
    assert row == {"energy_note": "NVML has no energy counter for Some GPU: Not Supported"}


@pytest.fixture
def ncu(tmp_path, monkeypatch):
    """Stands in for ncu: it keeps its arguments, and prints what the test gives it."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(output, status=0):
        (tmp_path / "output").write_text(output)
        script = (
            f'#!/bin/sh\ncd "{tmp_path}"; echo "$@" > arguments; /bin/cat output; exit {status}'
        )
        (tmp_path / "ncu").write_text(script)
        (tmp_path / "ncu").chmod(0o755)

    return install


def test_a_missing_ncu_is_named(ncu):
    with pytest.raises(MachineError, match="install Nsight Compute"):
        nsight.require_ncu()


def test_missing_permission_is_explained_and_clocks_are_left_alone(ncu, tmp_path):
    ncu("==ERROR== ERR_NVGPUCTRPERM - no permission", status=1)
    with pytest.raises(MachineError, match="an administrator can grant it"):
        nsight.record([], GPU, tmp_path / "report.ncu-rep", timeout=60)
    assert "--clock-control none --profile-from-start off" in (tmp_path / "arguments").read_text()


def test_ncu_is_read_without_the_users_locale(ncu, tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "de_DE.UTF-8")
    ncu("")
    heading = f'"ID","{nsight.METRICS["achieved_occupancy"][0]}"'
    (tmp_path / "ncu").write_text(
        f"""#!/bin/sh\necho '{heading}'
        case $LC_ALL in C) echo '"0","62.50"';; *) echo '"0","62,50"';; esac"""
    )
    (launch,) = nsight.read_launches(tmp_path / "report.ncu-rep")
    assert launch["achieved_occupancy"] == 0.625


def test_figures_are_read_from_the_raw_page(ncu, tmp_path):
    state = "smsp__average_warps_issue_stalled_{}_per_issue_active.ratio".format
    metrics = [nsight.METRICS[column][0] for column in ("duration_us", "compute_throughput")]
    table = [
        ["ID", "Kernel Name", *metrics, *map(state, ("barrier", "selected", "wait", "drain"))],
        ["", "", "ns", "%", *["inst"] * 4],
        ["0", "add(float *, int)", "12,500", "n/a", "2", "1", "7", "0"],
    ]
    ncu("==WARNING== old\n" + "".join('"' + '","'.join(row) + '"\n' for row in table))
    (launch,) = nsight.read_launches(tmp_path / "report.ncu-rep")
    stalls = json.dumps({"wait": 0.7, "barrier": 0.2})
    assert launch == {"kernel": "add", "duration_us": 12.5, "stalls": stalls}
