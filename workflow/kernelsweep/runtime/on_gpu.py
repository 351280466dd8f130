"""Run a CUDA plan on the caller's stream. Each stream has a *lane*: a loaded plan of its own,
whose scratch, state and `__constant__` and `__device__` variables no other stream uses.

Dropping a lane never waits for the GPU, which would spoil a capture in any other thread. So its
module stays loaded for the stream's next lane, and its memory is from the caller's allocator, which
hands it only to later work on that stream.
"""

import ctypes
import itertools
import threading
import weakref
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from kernelsweep.backends.addressed_calls import AddressedCall
from kernelsweep.backends.build import Build, Program, module_key
from kernelsweep.backends.compiler import compile_cached
from kernelsweep.backends.cuda_plan import (
    Addresses,
    Enqueue,
    LoadedPlan,
    Module,
    launch_config,
    wait_for,
)
from kernelsweep.backends.driver import Stream, check, create_texture, encode_tensor_map, new_stream
from kernelsweep.backends.gpu import describe_device
from kernelsweep.core.device import Device
from kernelsweep.declaration.plan import (
    ALIGNMENT,
    Argument,
    Buffer,
    Constant,
    Launch,
    Plan,
    Step,
    TensorMap,
    Texture,
    ceil_div,
)
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.captures import Capture, Captures
from kernelsweep.runtime.libraries import GpuLibrary

MAP_BYTES, MAP_ALIGNMENT = 128, 64
MOST_KNOWN_MAPS = 256
SUCCESS = cu.CUresult.CUDA_SUCCESS

# Where an argument is kept, which of a call's addresses it follows, and at what offset.
Slot = tuple[ctypes.c_uint64, int, int]

LARGEST_KEPT_SCRATCH = 2**20  # more comes from the caller's allocator, on each call
PER_THREAD_STREAM = 2  # one handle for the default streams of all threads
NOT_CAPTURING = cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE


class StreamModule(Module):
    """A program as one stream has it. Hold `lock` to enqueue, as calls fill its constants."""

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.lock = threading.Lock()
        self.textures: dict[tuple[Texture, int], Any] = {}


@dataclass
class Descriptor:
    argument: TensorMap | Texture
    slot: Slot
    room: memoryview  # the slot's bytes
    known: dict[int, bytes] = field(default_factory=dict)  # maps, since addresses come again
    target: int | None = None  # the address that the slot describes now
    tensor_map: Any = None  # the driver's view of the slot, once that holds a map


class MovablePlan(LoadedPlan):
    """A plan whose buffers move from call to call. Launches are bound once, to slots that hold
    their arguments, and only addresses are written anew. Hold `lock` to enqueue."""

    def __init__(
        self, module: StreamModule, plan: Plan, device: Device, names: Sequence[str]
    ) -> None:
        super().__init__(module, plan, device)
        weakref.finalize(self, self._owned.close).atexit = False
        self.lock, self._textures, self.lacks_scratch = module.lock, module.textures, False
        self.memory: list[object] = []  # that holds `own_addresses`
        self.own_addresses: list[int] = []
        self._names, self._addresses = list(names), [0] * len(names)
        self._pointers: list[Slot] = []
        self._descriptors: list[Descriptor] = []
        self._encoded: dict[Argument, int] = {}  # arguments that are the same share a slot
        self._steps: list[Callable[[], Any]] = []
        self._arguments: list[object] = []  # the driver is only given their addresses

    def attach(self, stream: int) -> None:
        """Bind to the one stream on which this plan will run."""
        if self._side_streams or self._plan.launches != self._plan.steps:
            self._steps = [partial(self.bind({}), stream)]
            return
        for launch in self._plan.launches:  # the usual case, with no Python between us and CUDA
            function, numbers = self._launches[id(launch)]
            pairs = zip(numbers, launch.arguments, strict=True)
            encoded = [number or self._encode(each) for number, each in pairs]
            self._arguments.append(arguments := (ctypes.c_char_p * len(encoded))(*encoded))
            config = launch_config(launch)
            config.hStream = stream
            start = ctypes.addressof(arguments)
            self._steps.append(partial(cu.cuLaunchKernelEx, config, function, start, 0))

    def enqueue(self, addresses: list[int]) -> None:
        """`addresses` are those of the `names`, in their order."""
        self._addresses = addresses
        for word, index, offset in self._pointers:
            word.value = addresses[index] + offset
        for descriptor in self._descriptors:
            _, index, offset = descriptor.slot
            if known := descriptor.known.get(target := addresses[index] + offset):
                descriptor.room[:], descriptor.target = known, target
            elif descriptor.target != target:
                self._move(descriptor, target)
        for step in self._steps:
            if (returned := step()) and returned[0] != SUCCESS:
                check(returned, "launching")

    def _move(self, descriptor: Descriptor, target: int) -> None:
        word, argument = descriptor.slot[0], descriptor.argument
        if descriptor.tensor_map is not None:
            returned = cu.cuTensorMapReplaceAddress(descriptor.tensor_map, target)
            if returned[0] != SUCCESS:
                check(returned, f"moving a tensor map of {argument.buffer.name}")
            if len(descriptor.known) < MOST_KNOWN_MAPS:
                descriptor.known[target] = descriptor.room.tobytes()
        elif isinstance(argument, Texture):
            # A texture object cannot be moved, and earlier launches may still need theirs.
            if (argument, target) not in self._textures:
                self._textures[argument, target] = create_texture(argument, target)
            word.value = int(self._textures[argument, target])
        else:
            ctypes.memmove(ctypes.addressof(word), encode_tensor_map(argument, target), MAP_BYTES)
            descriptor.tensor_map = cu.CUtensorMap(ctypes.addressof(word))
        descriptor.target = target

    def _bind_step(self, step: Step, addresses: Addresses) -> Enqueue:
        bind = super()._bind_step
        if isinstance(step, Launch):
            return bind(step, addresses)
        if isinstance(step, Constant):
            step = replace(step, once=False)  # each call brings its own
        return lambda on: bind(step, dict(zip(self._names, self._addresses, strict=True)))(on)

    def _encode(self, argument: Argument, at: object = None) -> Any:
        """In place of the argument's bytes, the address at which they will be."""
        assert isinstance(argument, Buffer | TensorMap | Texture)
        if argument in self._encoded:
            return self._encoded[argument]
        buffer = argument if isinstance(argument, Buffer) else argument.buffer
        room = ctypes.create_string_buffer(MAP_BYTES + MAP_ALIGNMENT)
        start = -ctypes.addressof(room) % MAP_ALIGNMENT
        word = ctypes.c_uint64.from_buffer(room, start)
        slot = word, self._names.index(buffer.name), buffer.offset
        if isinstance(argument, Buffer):
            self._pointers.append(slot)
        else:
            own = memoryview(room).cast("B")[start : start + MAP_BYTES]
            self._descriptors.append(Descriptor(argument, slot, own))
        return self._encoded.setdefault(argument, ctypes.addressof(word))


def offsets_of(buffers: list[Buffer]) -> list[int]:
    """Of each buffer in one allocation, and of the end."""
    spans = (ceil_div(each.nbytes, ALIGNMENT) * ALIGNMENT for each in buffers)
    return list(itertools.accumulate(spans, initial=0))


class Gpu(Stream):
    """One GPU's primary context, which CuPy and PyTorch use too, and a stream for setting up."""

    def __init__(self, number: int) -> None:
        check(cu.cuInit(0))
        self.number, self.device = number, check(cu.cuDeviceGet(number))
        self.context = check(cu.cuDevicePrimaryCtxRetain(self.device))
        self.description = describe_device(self)
        self.blocking_streams: dict[Hashable, int] = {}
        self.modules: dict[Hashable, StreamModule] = {}
        with self.setting_up():
            self.handle = new_stream()
        self._captures = Captures(self.handle)

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Loading and allocating are allowed in here, also while the caller captures a graph."""
        check(cu.cuCtxPushCurrent(self.context))
        relaxed = cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        before = check(cu.cuThreadExchangeStreamCaptureMode(relaxed))
        try:
            yield
        finally:
            cu.cuThreadExchangeStreamCaptureMode(before)
            cu.cuCtxPopCurrent()

    def capture_of(self, stream: int) -> Capture | None:
        with self.setting_up():
            return self._captures.of(stream) if _is_capturing(stream) else None


gpu = cache(Gpu)


class GpuRunner:
    def __init__(
        self,
        plan: Plan,
        build: Build,
        buffers: list[Buffer],
        on_host: Collection[str],
        library: GpuLibrary,
        place: int,
    ) -> None:
        self._plan, self._program, self._library = plan, compile_cached(build), library
        self._gpu, self._place = gpu(place), place
        self._context, self._find_stream = self._gpu.context, library.stream_finder(place)
        self._names = [each.name for each in buffers + plan.state_buffers + plan.scratch_buffers]
        self._identity = module_key(self._program, plan, build)
        self._on_host = [
            (position, each.name)
            for position, each in enumerate(buffers)
            if each.name in on_host and each.size
        ]
        *self._scratch_offsets, self._scratch_bytes = offsets_of(plan.scratch_buffers)
        self._new_scratch = self._allocator(self._scratch_bytes)
        self._lanes: dict[Hashable, MovablePlan] = {}
        with self._gpu.setting_up():
            self._load(None)  # now, to learn whether the kernels fit this GPU

    def run(self, addresses: list[int]) -> None:
        if cu.cuCtxGetCurrent()[1] != self._context:
            return self._call_in_context(addresses)
        stream, capture = self._find_stream(), None
        if stream or not (lane := self._lanes.get(stream)):  # the default stream never captures
            capture = self._gpu.capture_of(stream) if stream and _is_capturing(stream) else None
            key = (stream, threading.get_ident()) if stream == PER_THREAD_STREAM else stream
            # A graph gets a lane of its own: it may be replayed on any stream.
            lanes = self._lanes if capture is None else capture.lanes.setdefault(self, {})
            lane = lanes.get(key) or lanes.setdefault(key, self._new_lane(key, stream, capture))
        for position, name in self._on_host:
            _require_pinned(name, addresses[position])
        addresses += lane.own_addresses
        if lane.lacks_scratch:
            # Freed on return, but the allocator hands it only to later work on this stream.
            scratch = self._new_scratch()
            addresses += self._scratch_in(scratch)
        with lane.lock:
            lane.enqueue(addresses)
        if self._on_host and capture is None:
            check(cu.cuStreamSynchronize(stream))  # the host reads and frees without asking

    def _call_in_context(self, addresses: list[int]) -> None:
        """For tensors on another GPU than the current one, and for new threads."""
        check(cu.cuCtxPushCurrent(self._gpu.context))
        try:
            self.run(addresses)
        finally:
            cu.cuCtxPopCurrent()

    def _new_lane(self, key: Hashable, stream: int, capture: Capture | None) -> MovablePlan:
        with self._gpu.setting_up():
            lane = self._load((key, capture and capture.number))
            is_large = self._scratch_bytes > LARGEST_KEPT_SCRATCH
            scratch = [] if is_large else self._plan.scratch_buffers
            *offsets, nbytes = offsets_of(self._plan.state_buffers + scratch)
            start = capture.zeros(nbytes) if nbytes and capture else 0
            if nbytes and not capture:
                lane.memory.append(self._allocator(nbytes)())
                start = self._library.address(lane.memory[-1])
                check(cu.cuMemsetD8Async(start, 0, nbytes, stream))
            lane.own_addresses = [start + offset for offset in offsets]
            if is_large and capture and not self._library.keeps_graph_memory:
                lane.memory.append(self._new_scratch())
                lane.own_addresses += self._scratch_in(lane.memory[-1])
            else:
                lane.lacks_scratch = is_large
        lane.attach(stream)
        return lane

    def _scratch_in(self, memory: object) -> list[int]:
        start = self._library.address(memory)
        return [start + offset for offset in self._scratch_offsets]

    def _load(self, key: Hashable) -> MovablePlan:
        modules, key = self._gpu.modules, (self._identity, key)
        module = modules.get(key) or modules.setdefault(key, StreamModule(self._program))
        return MovablePlan(module, self._plan, self._gpu.description, self._names)

    def _allocator(self, nbytes: int) -> Callable[[], Any]:
        return self._library.allocator(Buffer("own", (nbytes,), np.dtype(np.uint8)), self._place)


class CallableRunner:
    """A callable may launch on the default stream. So it gets a stream that keeps order with that
    one, between two waits for the caller's."""

    def __init__(self, call: AddressedCall, library: GpuLibrary, place: int, waits: bool) -> None:
        self._call, self._gpu, self._waits = call, gpu(place), waits
        self._find_stream = library.stream_finder(place)

    def run(self, addresses: list[int]) -> None:
        callers, streams = self._find_stream(), self._gpu.blocking_streams
        capture = self._gpu.capture_of(callers)
        with self._gpu.setting_up():
            key = callers, threading.get_ident()
            own = streams.get(key) or streams.setdefault(key, int(check(cu.cuStreamCreate(0))))
            wait_for(own, callers)
            try:
                call = self._call.run(addresses, own, kept=capture is None)
            finally:
                wait_for(callers, own)
            if capture:
                capture.kept.append(call)
            elif self._waits:
                check(cu.cuStreamSynchronize(own))


def _is_capturing(stream: int) -> bool:
    return cu.cuStreamIsCapturing(stream)[1] != NOT_CAPTURING


def _require_pinned(name: str, address: int) -> None:
    attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    if cu.cuPointerGetAttribute(attribute, address)[0] != cu.CUresult.CUDA_SUCCESS:
        raise ArgumentError(
            f"{name} must be in pinned memory; use cupyx.empty_pinned or Tensor.pin_memory"
        )
