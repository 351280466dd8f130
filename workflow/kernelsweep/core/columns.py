"""The parquet tables: every column with its type and meaning."""

from typing import Literal, NamedTuple

FORMAT_VERSION = 1


class Column(NamedTuple):
    type: Literal["text", "integer", "real", "flag"]
    meaning: str


_DEVICE = {
    "device": Column("text", "Label of the device, with any @tag; also its folder in results/."),
    "origin": Column("text", "measured here, imported from a file, or published with the project."),
}
_OUTCOME = {
    **_DEVICE,
    "operation": Column("text", "Name of the operation."),
    "size": Column("text", "Label of the size."),
    "implementation": Column("text", "Name of the implementation or baseline."),
    "config": Column("text", "Values of the tuning parameters, as JSON."),
    "status": Column(
        "text", "ok, wrong, compile_error, launch_error, crashed, timeout or skipped."
    ),
    "message": Column("text", "What went wrong, or why this was skipped."),
    "error": Column("real", "max |got - ref| / (|ref| + rms(ref)); empty if not verified."),
    "error_limit": Column("real", "The largest error that passes."),
}
_TIME = {
    "time_us": Column("real", "Time of a call in microseconds; ok rows only."),
    "spread": Column("real", "Interquartile range of the samples over the time."),
}
RESOURCE_COLUMNS = {
    "registers": Column("integer", "Registers a thread, in the plan's heaviest kernel."),
    "spill_bytes": Column("integer", "Local memory a thread: spills and indexed arrays."),
    "shared_bytes": Column("integer", "Static and dynamic shared memory a block."),
    "occupancy": Column("real", "Share of a multiprocessor's threads that can be resident."),
}
ENERGY_COLUMNS = {
    "energy_mj": Column("real", "Millijoules a call, in a sustained run."),
    "power_w": Column("real", "Watts that the whole board draws in that run."),
    "gflop_per_j": Column("real", "Billions of floating-point operations a joule."),
    "sustained_time_us": Column("real", "Microseconds a call in that run; time_us is a burst's."),
    "sustained_clock_mhz": Column("real", "Multiprocessor clock in that run."),
    "memory_clock_mhz": Column("real", "Memory clock in that run."),
    "temperature_c": Column("real", "Temperature of the GPU in that run, in degrees Celsius."),
    "idle_power_w": Column("real", "Watts of the board at rest, before the job's first run."),
    "energy_note": Column("text", "Why energy_mj is empty, or a doubt about it."),
}
_METRIC_NOTE = {"metric_note": Column("text", "Why a user's metric or observer has no value.")}
_AUTOTUNE = {"autotune": Column("text", "What each autotuned Triton kernel ran with, as JSON.")}
_SWEEP = {name: _OUTCOME[name] for name in (*_DEVICE, "operation", "size", "implementation")}

TABLES: dict[str, dict[str, Column]] = {
    "trials": {
        **_OUTCOME,
        **_TIME,
        "flags": Column("text", "uncaptured, if the time includes the host's launches."),
        **_AUTOTUNE,
        "order": Column("integer", "Position in its sweep, from 0; empty outside a sweep."),
        "same_as": Column("text", "The configuration whose binary, plan and time this one shares."),
        "pareto": Column(
            "flag", "With several objectives: whether no trial of its sweep is better in all."
        ),
        **RESOURCE_COLUMNS,
        **ENERGY_COLUMNS,
        **_METRIC_NOTE,
    },
    "summary": {
        **_OUTCOME,
        **_TIME,
        "kind": Column("text", "kernel or baseline."),
        "language": Column("text", "cuda, opencl, c, fortran or python; empty for a baseline."),
        "dimensions": Column("text", "Dimensions of the size, as JSON."),
        "flops": Column("real", "Floating-point operations of one call."),
        "bytes": Column("real", "Bytes that one call must move."),
        "bus_bytes": Column("real", "Of operands on the host: the bytes in the busier direction."),
        "unit": Column("text", "The arithmetic unit whose ceiling applies."),
        "rival": Column("flag", "Whether this is a baseline that speed-ups are taken against."),
        "skipped_rivals": Column("text", "Rivals that did not run, each with the reason."),
        "baseline": Column("text", "The fastest correct rival on this device at this size."),
        "speedup": Column("real", "That baseline's time over this time."),
        "limit_fraction": Column(
            "real", "Roofline time from the measured ceilings over this time."
        ),
        "bound": Column("text", "Which ceiling sets the roofline time: memory, compute or bus."),
        "objective": Column(
            "text", "Columns that the sweep optimised, as JSON; the first picks the winner."
        ),
        "default_config": Column("text", "The untuned configuration, as JSON."),
        "default_time_us": Column("real", "Its time, taken together with this row's."),
        "space_size": Column("integer", "Configurations that the space allows at this size."),
        "uncaptured_time_us": Column(
            "real", "Its time without a graph, if a row beside it has no other."
        ),
        "samples": Column("integer", "Timing samples behind the time."),
        "fresh_seed": Column("integer", "A seed, drawn in the final, whose inputs it also passed."),
        "clock_mhz": Column("real", "Median multiprocessor clock while sampling."),
        "flags": Column(
            "text",
            "Doubts, with commas: above_limit, throttled, shared_device, display, warm, outdated, "
            "uncaptured, lower_precision, only_pytorch.",
        ),
        **_AUTOTUNE,
        "kernels": Column("text", "The GPU kernels that a judged candidate launched."),
        "tag": Column("text", "The name that the config key tag gave the run."),
        "conditions": Column("text", "Cores, compiler, flags, driver and libraries, as JSON."),
        "settings": Column("text", "The keys of the config that it was measured with, as JSON."),
        "fingerprint": Column("text", "Digests of the sources that were measured, as JSON."),
        **RESOURCE_COLUMNS,
        **ENERGY_COLUMNS,
        **_METRIC_NOTE,
    },
    "checks": {
        **_OUTCOME,
        "check": Column("text", "edge, hard, compile, interpret, or a tool of compute-sanitizer."),
        "small_error": Column(
            "real", "On hard values: the error with a far lower floor in place of rms(ref)."
        ),
    },
    "environment": {
        **_DEVICE,
        "kind": Column("text", "gpu or cpu."),
        "name": Column("text", "The maker's name for the device."),
        "multiprocessors": Column("integer", "Multiprocessors, or the CPU cores in use."),
        "cache_bytes": Column("integer", "Size of the last-level cache."),
        "capability": Column("integer", "Compute capability times ten; 0 for a CPU."),
        "bandwidth": Column(
            "real", "Measured ceiling in bytes a second: the best streaming probe."
        ),
        "bus_bandwidth": Column("real", "The same between host and GPU, in one direction."),
        "fp32": Column("real", "Measured ceiling in float32 operations a second."),
        "fp64": Column("real", "The same for float64."),
        "fp16": Column("real", "The same for packed float16 on CUDA cores."),
        "tensor_fp16": Column("real", "The same for float16 on tensor cores."),
        "tensor_fp8": Column("real", "The same for float8, on Hopper."),
        "details": Column("text", "Versions, clocks and each probe's rate, as a JSON object."),
        "suite": Column("text", "The suite that ran."),
        "seed": Column("integer", "Seed of the inputs and the search."),
        "strategy": Column("text", "The search strategy, unless an operation overrides it."),
        "budget": Column("integer", "Configurations a sweep, unless an operation overrides it."),
        "commit": Column("text", "Git commit of the project when the device was last measured."),
        "measured_at": Column("text", "When that was, in ISO 8601."),
    },
    "catalogue": {
        "operation": Column("text", "Name of the operation."),
        "selected": Column("flag", "Whether the last run included it."),
        "definition": Column("text", "Its docstring."),
        "implementation": Column(
            "text", "Name of an implementation or baseline, in declared order."
        ),
        "kind": Column("text", "kernel or baseline."),
        "language": Column("text", "cuda, opencl, c, fortran or python."),
        "description": Column("text", "Its docstring."),
        "parameters": Column("text", "Each tuning parameter with its values, as JSON."),
        "script": Column("text", "The Kernel Tuner script that it is a call in, if any."),
        "problem": Column("text", "The PyTorch problem that it is judged on, if any."),
        "sources": Column("text", "File names with their text, main file first, as JSON."),
        "command": Column("text", "The compiler's options, less folders and tuning parameters."),
        "files": Column("text", "In an operation's first row: its files by path, as JSON."),
    },
    "profiles": {
        **_SWEEP,
        "config": _OUTCOME["config"],
        "launch": Column("integer", "Position among the kernel launches of one call, from 0."),
        "kernel": Column("text", "Name of the kernel."),
        "duration_us": Column("real", "Microseconds under the profiler, with caches flushed."),
        "memory_throughput": Column("real", "Share of its peak of the busiest memory unit."),
        "dram_throughput": Column("real", "Share of the peak bandwidth of device memory."),
        "compute_throughput": Column("real", "Share of its peak of the busiest compute unit."),
        "achieved_occupancy": Column("real", "Mean share of a multiprocessor's warps resident."),
        "stalls": Column("text", "The main stall reasons, with shares of warp cycles, as JSON."),
        "report_file": Column("text", "The .ncu-rep file, relative to results/."),
        "message": Column("text", "Why there are no figures."),
    },
    "choosers": {
        **{name: _OUTCOME[name] for name in (*_DEVICE, "operation", "implementation", "config")},
        "member": Column("integer", "Its number in the chooser; empty if it only won a shape."),
        "weights": Column("text", "Microseconds for a unit of each feature, as JSON."),
        "corrections": Column("text", "For each leaf, the logarithm of a factor, as JSON."),
        "tree": Column(
            "text", "A leaf's number, or [feature, threshold, at most, above], as JSON."
        ),
        "extent": Column("text", "The values of the dimensions that it learnt from, as JSON."),
        "fingerprint": Column("text", "Digests of the sources that were verified, as JSON."),
    },
    "shapes": {
        **_SWEEP,
        "config": Column("text", "What the chooser picks here, as JSON."),
        "time_us": Column("real", "Its time in microseconds."),
        "dimensions": Column("text", "Dimensions of the shape, as JSON."),
        "held_out": Column("flag", "Whether the chooser was learnt without this shape."),
        "in_workload": Column("flag", "Whether the user listed it; if not, it was drawn."),
        "best_implementation": Column("text", "The fastest that was tried at this shape."),
        "best_config": Column("text", "Its configuration, as JSON."),
        "best_time_us": Column("real", "Its time in microseconds."),
        "fraction_of_best": Column("real", "The speed of the chooser's pick over that one's."),
        "message": Column("text", "Why nothing ran."),
    },
    "history": {
        **{name: _OUTCOME[name] for name in (*_DEVICE, "operation")},
        "state": Column("text", "Name of a stored state of the operation."),
        "measured_at": Column("text", "When its last measurement was taken, in ISO 8601."),
        "commit": Column("text", "Git commit of the project at that time."),
        "dirty": Column("flag", "Whether the project had changes beyond that commit."),
        "suite": Column("text", "The suite that ran."),
        "seed": Column("integer", "Seed of the inputs and the search."),
        "size": _OUTCOME["size"],
        "implementation": Column("text", "The winner at this size; empty if none was right."),
        "config": _OUTCOME["config"],
        "time_us": _TIME["time_us"],
        "current": Column("flag", "Whether the other tables hold this state."),
        "folder": Column("text", "Where the state's own tables lie, relative to results/."),
    },
    "strategies": {
        **_SWEEP,
        "strategy": Column("text", "The strategy that was replayed on this sweep."),
        "seed": Column("integer", "Seed of the replay."),
        "evaluations": Column("integer", "Distinct configurations tried so far, from 1."),
        "fraction_of_optimum": Column(
            "real", "The sweep's best time over the best found so far; 0 until one is right."
        ),
    },
}
for _columns in TABLES.values():
    _columns["format_version"] = Column("integer", "Version of the table format.")
# Names that a metric, or a key of another tool, cannot have as it stands.
OWN_COLUMNS = {*TABLES["trials"], *TABLES["summary"]}
