"""Kernels that do one thing as fast as the hardware can, to measure its ceilings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernelsweep.backends.build import Build
from kernelsweep.core.device import Device
from kernelsweep.core.files import read_text
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.declaration.sources import Source

CHAINS = 8  # independent ones in each thread, to cover the latency of an instruction
TENSOR_ACCUMULATORS = 128
BUS_BYTES = 2**26


@dataclass(frozen=True)
class Probe:
    name: str
    ceiling: str  # `bandwidth`, `bus_bandwidth`, or a unit
    work: float  # bytes or operations of one call
    plan: Plan
    on_host: tuple[Buffer, ...] = ()


def probe_build(device: Device) -> Build:
    name = "gpu.cu" if device.kind == "gpu" else "cpu.c"
    text, chains = read_text(Path(__file__).with_name(name)), ("CHAINS", str(CHAINS))
    if device.kind == "cpu":
        return Build("c", Source(name, text), (chains,), ("-ffp-contract=fast",), device.name)
    registers = ",".join(f"%{i}" for i in range(TENSOR_ACCUMULATORS))
    operands = ",".join(f'"+f"(accumulators[{i}])' for i in range(TENSOR_ACCUMULATORS))
    text = text.replace("ACCUMULATOR_REGISTERS", f'"{registers}"')
    text = text.replace("ACCUMULATOR_OPERANDS", operands)
    return Build("cuda", Source(name, text), (chains,), arch=device.arch)


def probes_for(device: Device, free_bytes: int) -> list[Probe]:
    return (_gpu_probes if device.kind == "gpu" else _cpu_probes)(device, free_bytes)


def _probe(
    name: str, ceiling: str, work: float, floats: list[int], *numbers: int, **shape: int
) -> Probe:
    plan = Plan()
    arrays = [plan.scratch(count, np.float32) for count in floats]
    plan.launch(name, *arrays, *numbers, grid=shape.get("grid", 1), block=shape.get("block", 1))
    return Probe(name, ceiling, work, plan)


def _bus_probes() -> list[Probe]:
    inward, outward = Plan(), Plan()
    pinned = Buffer("pinned", (BUS_BYTES,), np.dtype(np.uint8))
    inward.copy(inward.scratch(BUS_BYTES, np.uint8), pinned)
    outward.copy(pinned, outward.scratch(BUS_BYTES, np.uint8))
    plans = {"from_host": inward, "to_host": outward}
    return [Probe(name, "bus_bandwidth", BUS_BYTES, plans[name], (pinned,)) for name in plans]


def _gpu_probes(device: Device, free_bytes: int) -> list[Probe]:
    floats = min(2**28, free_bytes // 32) // 2**16 * 2**16
    tiles, steps = dict(grid=floats // 4096, block=256), 4096
    filled = dict(grid=8 * device.multiprocessors, block=256)
    threads = filled["grid"] * filled["block"]
    multiply_adds = threads * steps * CHAINS
    probes = [
        _probe(
            "read_one", "bandwidth", 8 * floats, [1, 2 * floats], grid=floats // 2048, block=256
        ),
        _probe("read_two", "bandwidth", 8 * floats, [1, floats, floats], **tiles),
        _probe("copy", "bandwidth", 8 * floats, [floats] * 2, grid=floats // 1024, block=256),
        _probe("add", "bandwidth", 12 * floats, [floats] * 3, grid=floats // 1024, block=256),
        _probe("fma_fp32", "fp32", 2 * multiply_adds, [1], steps, **filled),
        _probe("fma_fp64", "fp64", 2 * multiply_adds, [1], steps, **filled),
        _probe("fma_fp16", "fp16", 4 * multiply_adds, [1], steps, **filled),
        *_bus_probes(),
    ]
    if device.capability >= 80:
        work = 2 * 16 * 8 * 16 * (threads // 32) * 256 * CHAINS
        probes.append(_probe("mma", "tensor_fp16", work, [1], 256, **filled))
    if device.capability == 90:
        work = 2 * 64 * 256 * 16 * 2 * device.multiprocessors * steps
        shape = dict(grid=device.multiprocessors, block=256)
        probes.append(_probe("wgmma", "tensor_fp16", work, [1], steps, **shape))
        probes.append(_probe("wgmma_fp8", "tensor_fp8", 2 * work, [1], steps, **shape))
    return probes


def _cpu_probes(device: Device, free_bytes: int) -> list[Probe]:
    floats = min(device.cache_bytes, free_bytes // 32) // 1024 * 1024
    threads, steps = device.multiprocessors, 2**20
    vector_bytes = 2 * 64 * threads * steps * CHAINS
    return [
        _probe("read_two", "bandwidth", 8 * floats, [1, floats, floats], floats, threads),
        _probe("add", "bandwidth", 12 * floats, [floats] * 3, floats, threads),
        _probe("fma_fp32", "fp32", vector_bytes / 4, [1], steps, threads),
        _probe("fma_fp64", "fp64", vector_bytes / 8, [1], steps, threads),
    ]
