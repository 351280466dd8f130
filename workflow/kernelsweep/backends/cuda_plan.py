"""A CUDA plan made ready to enqueue. It needs addresses and a stream, and no array library."""

import ctypes
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.backends.build import Program
from kernelsweep.backends.driver import check, create_texture, encode_tensor_map, new_stream
from kernelsweep.backends.nvrtc import encode_numbers, entry_for
from kernelsweep.core.device import Device
from kernelsweep.core.errors import LaunchError, Unavailable
from kernelsweep.core.records import Row
from kernelsweep.declaration.plan import (
    Argument,
    Buffer,
    Constant,
    Copy,
    Launch,
    Plan,
    Step,
    TensorMap,
    Texture,
    Zero,
    ceil_div,
)

Addresses = Mapping[str, int]
Enqueue = Callable[[Any], object]  # takes a stream

REGISTER_FILE = 65536
LARGEST_BLOCK = 1024
PORTABLE_CLUSTER = 8


class Module:
    """A loaded program. Loading anew resets its `__device__` variables."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.handle = check(cu.cuModuleLoadData(program.path.read_bytes()), "loading the module")

    def function(self, launch: Launch) -> Any:
        symbol = entry_for(self.program, launch).symbol
        return check(cu.cuModuleGetFunction(self.handle, symbol.encode()), launch.kernel)

    def unload(self) -> None:
        cu.cuModuleUnload(self.handle)


class LoadedPlan:
    def __init__(self, program: Program | Module, plan: Plan, device: Device) -> None:
        """A program is loaded for this plan alone, and a module is only borrowed."""
        self._plan, self._device = plan, device
        self.resources: Row = {}
        with ExitStack() as owned:
            self._module = program if isinstance(program, Module) else Module(program)
            if self._module is not program:
                owned.callback(self._module.unload)
            self._launches = {
                id(launch): (self._admit(launch), encode_numbers(self._module.program, launch))
                for launch in plan.launches
            }
            self._side_streams = {step.stream: None for step in plan.steps if step.stream}
            for number in self._side_streams:
                self._side_streams[number] = stream = new_stream()
                owned.callback(cu.cuStreamDestroy, stream)
            self._owned = owned.pop_all()

    def close(self) -> None:
        self._owned.close()

    def bind(self, addresses: Addresses) -> Enqueue:
        """One call on the buffers at these addresses."""
        steps = [(step.stream, self._bind_step(step, addresses)) for step in self._plan.steps]
        sides = self._side_streams

        def enqueue(stream: Any) -> None:
            for side in sides.values():
                wait_for(side, stream)
            for number, step in steps:
                step(sides[number] if number else stream)
            for side in sides.values():
                wait_for(stream, side)

        return enqueue

    def _admit(self, launch: Launch) -> Any:
        """Look the kernel up, see that it fits, and note what it uses."""
        function, threads = self._module.function(launch), math.prod(launch.block)
        registers = _attribute(function, "NUM_REGS")
        shared = _attribute(function, "SHARED_SIZE_BYTES") + launch.shared
        if shared > self._device.shared_bytes:
            raise Unavailable(
                f"{launch.kernel} needs {shared:,} bytes of shared memory; "
                f"a block can have {self._device.shared_bytes:,}"
            )
        # Registers are dealt out eight a thread and four warps at a time.
        needed = ceil_div(registers, 8) * 8 * ceil_div(threads, 128) * 128
        if needed > REGISTER_FILE and threads <= LARGEST_BLOCK:
            raise Unavailable(
                f"{launch.kernel} needs {registers} registers for each of {threads} threads; "
                f"a block can have {REGISTER_FILE:,} in all"
            )
        allow_shared(function, launch.shared)
        if math.prod(launch.cluster or ()) > PORTABLE_CLUSTER:
            _set_attribute(function, "NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
        if registers > self.resources.get("registers", -1):
            self.resources = resources_of(function, threads, launch.shared, self._device)
        return function

    def _bind_step(self, step: Step, addresses: Addresses) -> Enqueue:
        def at(buffer: Buffer) -> int:
            return addresses[buffer.name] + buffer.offset

        match step:
            case Launch():
                function, numbers = self._launches[id(step)]
                pairs = zip(numbers, step.arguments, strict=True)
                encoded = [number or self._encode(each, at) for number, each in pairs]
                return launcher(function, step, encoded)
            case Zero(target):
                start, nbytes = at(target), target.nbytes
                return lambda stream: check(cu.cuMemsetD8Async(start, 0, nbytes, stream))
            case Copy(target, source):
                return _copier(at(target), at(source), source.nbytes)
            case Constant(symbol, source):
                found = cu.cuModuleGetGlobal(self._module.handle, symbol.encode())
                start, room = check(found, f"looking for __constant__ {symbol}")
                if source.nbytes > room:
                    raise LaunchError(f"{symbol} holds {room} bytes, not {source.nbytes}")
                if step.once:
                    check(cu.cuMemcpy(start, at(source), source.nbytes))
                    check(cu.cuCtxSynchronize())
                    return lambda stream: None
                return _copier(int(start), at(source), source.nbytes)

    def _encode(self, argument: Argument, at: Callable[[Buffer], int]) -> bytes:
        if isinstance(argument, TensorMap):
            return encode_tensor_map(argument, at(argument.buffer))
        if isinstance(argument, Texture):
            texture = create_texture(argument, at(argument.buffer))
            self._owned.callback(cu.cuTexObjectDestroy, texture)
            return int(texture).to_bytes(8, "little")
        assert isinstance(argument, Buffer)
        return at(argument).to_bytes(8, "little")


def resources_of(function: Any, threads: int, dynamic_shared: int, device: Device) -> Row:
    _, blocks = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, threads, dynamic_shared)
    resident = (blocks or 0) * ceil_div(threads, 32) * 32
    return {
        "registers": _attribute(function, "NUM_REGS"),
        "spill_bytes": _attribute(function, "LOCAL_SIZE_BYTES"),
        "shared_bytes": _attribute(function, "SHARED_SIZE_BYTES") + dynamic_shared,
        "occupancy": resident / device.threads_per_multiprocessor or None,
    }


def allow_shared(function: Any, nbytes: int) -> None:
    if nbytes > _attribute(function, "MAX_DYNAMIC_SHARED_SIZE_BYTES"):
        _set_attribute(function, "MAX_DYNAMIC_SHARED_SIZE_BYTES", nbytes)


def launch_config(launch: Launch) -> Any:
    config = cu.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = launch.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
    config.sharedMemBytes = launch.shared
    if attributes := _launch_attributes(launch):
        config.attrs, config.numAttrs = attributes, len(attributes)
    return config


def launcher(function: Any, launch: Launch, encoded: list[bytes]) -> Enqueue:
    arguments = (ctypes.c_char_p * len(encoded))(*encoded)  # keeps the bytes alive
    config = launch_config(launch)
    doing = f"launching {launch.kernel} with grid {launch.grid} and block {launch.block}"

    def enqueue(stream: Any) -> None:
        config.hStream = stream
        check(cu.cuLaunchKernelEx(config, function, ctypes.addressof(arguments), 0), doing)

    return enqueue


def _launch_attributes(launch: Launch) -> list[Any]:
    attributes = []

    def add(name: str) -> Any:
        attributes.append(cu.CUlaunchAttribute())
        attributes[-1].id = getattr(cu.CUlaunchAttributeID, f"CU_LAUNCH_ATTRIBUTE_{name}")
        return attributes[-1].value

    if launch.cluster:
        shape = add("CLUSTER_DIMENSION").clusterDim
        shape.x, shape.y, shape.z = launch.cluster
    if launch.cooperative:
        add("COOPERATIVE").cooperative = 1
    if launch.overlap:
        add("PROGRAMMATIC_STREAM_SERIALIZATION").programmaticStreamSerializationAllowed = 1
    return attributes


def _copier(target: int, source: int, nbytes: int) -> Enqueue:
    return lambda stream: check(cu.cuMemcpyAsync(target, source, nbytes, stream), "copying")


def wait_for(waiting: Any, awaited: Any) -> None:
    event = check(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))
    check(cu.cuEventRecord(event, awaited))
    check(cu.cuStreamWaitEvent(waiting, event, 0))
    check(cu.cuEventDestroy(event))


def _attribute(function: Any, name: str) -> int:
    attribute = getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
    return check(cu.cuFuncGetAttribute(attribute, function))


def _set_attribute(function: Any, name: str, value: int) -> None:
    attribute = getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
    check(cu.cuFuncSetAttribute(function, attribute, value), name)
