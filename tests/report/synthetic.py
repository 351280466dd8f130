"""Invented tables for the report's tests. No number here is a measurement."""

import itertools
import json
import random

from kernelsweep.results.tables import write_table

BANDWIDTH, FP32 = 2e12, 40e12
MARKUP = '<img src="//elsewhere.invalid/x" onerror="alert(1)">$x^$ & ../é'
NO_RIVAL = "not installed; run `pip install absent`"
FORMULA = "=1+1"
SOURCE = "__global__ void step(float* y, int n) {\n  if (threadIdx.x < n) y[0] = 1.0f;  // one\n}\n"


def result(**columns):
    """A summary row."""
    return {
        **dict(device="gpu-a", origin="measured", operation="scale", size="1M", config="{}"),
        **dict(implementation="fast", kind="kernel", status="ok", message="", time_us=100.0),
        **dict(spread=0.004, error=1e-7, error_limit=1e-5),
        **columns,
    }


def device(**columns):
    return {
        **dict(device="gpu-a", origin="measured", kind="gpu", name="Model A", capability=90),
        **dict(multiprocessors=100, cache_bytes=2**25, bandwidth=BANDWIDTH, fp32=FP32),
        **dict(details='{"driver": "1.2"}', suite="default", seed=0, commit="abc1234"),
        **columns,
    }


def run(operations, sizes=("1M", "16M"), kernels=("plain", "fast"), label="gpu-a", **marks):
    """A whole run, in which BLOCK matters most, UNROLL a little and IDLE not at all."""
    tables = dict(summary=[], trials=[], checks=[], catalogue=[])
    tables["environment"] = [device(device=label, **marks)]
    for operation in operations:
        for name in (*kernels, "library"):
            entry = dict(operation=operation, implementation=name)
            kind = "baseline" if name == "library" else "kernel"
            sources = {f"{name}.cu": SOURCE, "shared.cuh": "#pragma once\n"}
            tables["catalogue"].append(
                entry
                | dict(kind=kind, selected=True, definition="Scales `x`.", language="cuda")
                | dict(
                    description="One idea.", sources=json.dumps(sources if kind == "kernel" else {})
                )
            )
            place = entry | dict(device=label, **marks)
            tables["checks"].append(_outcome(place | dict(size="n=1", check="edge")))
            for step, size in enumerate(sizes):
                position = kernels.index(name) if name in kernels else None
                _add_size(tables, place | dict(size=size), 8e6 * 16**step, position)
    return tables


def history(times, operation="scale", **columns):
    """A state for each of `times`, a day apart. The last is the current one."""
    return [
        dict(device="gpu-a", origin="measured", operation=operation, state=f"s{day}", size=size)
        | dict(
            measured_at=f"2030-01-{day:02}T12:00:00+00:00", commit=f"abc{day:04}", dirty=day == 2
        )
        | dict(suite="default", seed=0, implementation=time and "fast", config="{}")
        | dict(time_us=time and time * factor, current=day == len(times), **columns)
        for day, time in enumerate(times, 1)
        for size, factor in (("1M", 1), ("16M", 16))
    ]


def eventful():
    """A win, a tie, a loss, a failure, other devices, and names that look like markup."""
    tables = run(["scale"])
    _add_energy_and_profile(tables)
    tables["history"] = history([12.0, 7.5, None, 8.0, 5.4])[::-1]
    tables["strategies"] = [
        dict(device="gpu-a", origin="measured", operation="scale", size="1M", implementation="fast")
        | dict(strategy=strategy, seed=seed, evaluations=step)
        | dict(fraction_of_optimum=1 - (0.5 + seed / 10) / step**pace)
        for strategy, pace in (("auto", 1), ("random_sample", 0.5))
        for seed in range(3)
        for step in range(1, 21)
    ]
    times = {"tied": (100.0, 100.5), "lost": (2000.0, 1000.0), MARKUP: (9.0, 27.0)}
    for name, (ours, theirs) in times.items():
        tables["summary"] += [
            result(operation=name, time_us=ours),
            result(operation=name, implementation="library", kind="baseline", time_us=theirs),
        ]
    rival = dict(operation="tied", kind="baseline")
    tables["summary"] += [
        result(**rival, implementation="cheaper", rival=False, time_us=87.0),
        result(**rival, implementation="absent", status="skipped", time_us=None, message=NO_RIVAL),
    ]
    tables["checks"].append(tables["checks"][0] | dict(check="memcheck", size="tiny", error=None))
    failure = dict(operation=MARKUP, implementation=FORMULA, status="wrong", message=MARKUP)
    tables["summary"].append(result(**failure, time_us=None, error=0.5))
    tables["summary"].append(result(operation="tied", device="old", origin="imported", error=None))
    tables["summary"].append(result(device="gpu-b", origin="published", time_us=50.0))
    tables["catalogue"] += [
        dict(operation="absent", selected=False),
        rival | dict(implementation="cheaper", description="It rounds more."),
        dict(operation="tied", implementation="on_cpu", kind="kernel", language="c"),
        dict(operation=MARKUP, implementation="fast", definition=MARKUP, description=MARKUP)
        | dict(kind="kernel", sources=json.dumps({MARKUP: MARKUP, "../up.h": MARKUP})),
    ]
    return tables


def write(folder, tables):
    for name in {"summary", "trials", "checks", "environment", "catalogue", *tables}:
        write_table(folder / f"{name}.parquet", name, tables.get(name, []))
    return folder


def _add_energy_and_profile(tables):
    """Tuned for a metric and time, which pull in opposite directions along BLOCK."""
    objective = json.dumps({"time_us": "min", "slack/<b>": "max"})
    for row in tables["summary"]:
        row.update(energy_mj=row["time_us"] * 0.3, power_w=300.0, idle_power_w=70.0)
        row.update(sustained_time_us=row["time_us"] * 1.02, objective=objective)
        row["slack/<b>"] = -512.0
    for row in tables["trials"]:
        config = json.loads(row["config"])
        row["slack/<b>"] = -float(config["BLOCK"])
        row["pareto"] = (config["UNROLL"], config["IDLE"]) == (1, 0)
    place = dict(device="gpu-a", origin="measured", operation="scale", implementation="fast")
    tables["profiles"] = [
        place | dict(size="1M", message="ncu is not on PATH"),
        place
        | dict(size="16M", launch=0, kernel="step<4>", duration_us=80.0, achieved_occupancy=0.7)
        | dict(memory_throughput=0.91, dram_throughput=0.89, compute_throughput=0.12)
        | dict(stalls=json.dumps({"long_scoreboard": 0.83, "wait": 0.05})),
    ]


def _outcome(columns):
    row = result(**columns)
    return {name: row[name] for name in row if name not in ("kind", "time_us", "spread")} | columns


def _add_size(tables, place, traffic, position):
    rng = random.Random(repr(place))
    floor = traffic / BANDWIDTH * 1e6
    intensity = 10 ** random.Random(place["operation"]).uniform(-1, 1)
    work = dict(bytes=traffic, flops=traffic * intensity, unit="fp32", bound="memory")
    if position is None:
        time = floor * rng.uniform(1.05, 3)
        work.update(kind="baseline", rival=True)
    else:
        best = floor * (1.1 + 2 / 8**position)
        space = itertools.product([64, 128, 256, 512], [1, 2, 4, 8], [0, 1])
        trials = [
            _outcome(
                place
                | dict(config=json.dumps(dict(BLOCK=block, UNROLL=unroll, IDLE=idle)))
                | dict(time_us=best * (512 / block) ** 0.5 * unroll**0.1 * rng.uniform(1, 1.01))
            )
            for block, unroll, idle in space
        ]
        tables["trials"] += trials
        winner = min(trials, key=lambda trial: trial["time_us"])
        time = winner["time_us"]
        work.update(config=winner["config"], default_time_us=trials[0]["time_us"], space_size=64)
        work.update(registers=32, spill_bytes=0, shared_bytes=4096, occupancy=0.75)
    tables["summary"].append(result(**place, **work, time_us=time, limit_fraction=floor / time))
