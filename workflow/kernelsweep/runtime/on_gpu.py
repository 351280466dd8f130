"""Run a CUDA plan on the caller's stream, with memory that no other stream uses."""

import itertools
import threading
import weakref
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver as cu

from kernelsweep.backends.driver import Stream, check, new_stream
from kernelsweep.backends.gpu import describe_device
from kernelsweep.declaration.plan import ALIGNMENT, Buffer, ceil_div
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.building import ChosenKernel
from kernelsweep.runtime.libraries import GpuLibrary
from kernelsweep.runtime.movable_plan import MovablePlan

LARGEST_KEPT_SCRATCH = 2**20  # more comes from the caller's allocator, on each call
PER_THREAD_STREAM = 2  # one handle for the default streams of all threads
NOT_CAPTURING = cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE

_in_graphs: list["Lane"] = []  # there is no telling when a graph is gone


class Gpu(Stream):
    """One GPU's primary context, which CuPy and PyTorch use too, and a stream for setting up."""

    def __init__(self, number: int) -> None:
        check(cu.cuInit(0))
        self.device = check(cu.cuDeviceGet(number))
        self.context = check(cu.cuDevicePrimaryCtxRetain(self.device))
        self.description = describe_device(self)
        with self.setting_up():
            self.handle = new_stream()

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


gpu = cache(Gpu)


class Lane:
    """What calls can share only if they run one after another: scratch, state, and the module
    with its `__constant__` and `__device__` variables."""

    def __init__(self, plan: MovablePlan) -> None:
        self.plan, self.lock = plan, threading.Lock()
        self.addresses: list[int] = []
        self._memory, self.lacks_scratch = 0, False

    def allocate(self, buffers: list[Buffer], stream: Any) -> None:
        *offsets, nbytes = _offsets(buffers)
        if nbytes:
            self._memory = int(check(cu.cuMemAlloc(nbytes)))
            check(cu.cuMemsetD8Async(self._memory, 0, nbytes, stream))
            check(cu.cuStreamSynchronize(stream))
        self.addresses = [self._memory + offset for offset in offsets]

    def close(self) -> None:
        self.plan.close()
        cu.cuMemFree(self._memory)


class GpuRunner:
    def __init__(
        self, candidate: ChosenKernel, buffers: list[Buffer], library: GpuLibrary, place: int
    ) -> None:
        self._plan, self._program = candidate.build(buffers)
        self._gpu, self._library = gpu(place), library
        self._context, self._find_stream = int(self._gpu.context), library.stream_finder(place)
        scratch = self._plan.scratch_buffers
        self._names = [each.name for each in buffers + self._plan.state_buffers + scratch]
        self._on_host = [
            (position, each.name)
            for position, each in enumerate(buffers)
            if each.name in candidate.operation.on_host and each.size
        ]
        *self._scratch_offsets, self._scratch_bytes = _offsets(scratch)
        whole = Buffer("scratch", (self._scratch_bytes,), np.dtype(np.uint8))
        self._new_scratch = library.allocator(whole, place)
        self._lanes: dict[Hashable, Lane] = {}
        with self._gpu.setting_up():
            self._unused = [self._load()]  # now, to learn whether the kernels fit this GPU
        weakref.finalize(self, _release, self._gpu, self._lanes, self._unused).atexit = False

    @property
    def is_capturing(self) -> bool:
        with self._gpu.setting_up():
            return _capture_of(self._find_stream()) is not None

    def run(self, addresses: list[int]) -> None:
        if int(cu.cuCtxGetCurrent()[1] or 0) != self._context:
            return self._call_in_context(addresses)
        stream = self._find_stream()
        capture = _capture_of(stream) if stream else None
        key = stream, capture, stream == PER_THREAD_STREAM and threading.get_ident()
        lane = self._lanes.get(key) or self._new_lane(key, stream, capture is not None)
        for position, name in self._on_host:
            _require_pinned(name, addresses[position])
        addresses += lane.addresses
        if lane.lacks_scratch:
            # Freed on return, but the allocator hands it only to later work on this stream.
            scratch = self._new_scratch()
            start = self._library.address(scratch)
            addresses += [start + offset for offset in self._scratch_offsets]
        with lane.lock:
            lane.plan.enqueue(addresses)
        if self._on_host and capture is None:
            check(cu.cuStreamSynchronize(stream))  # the host reads and frees without asking

    def _call_in_context(self, addresses: list[int]) -> None:
        """For tensors on another GPU than the current one, and for new threads."""
        check(cu.cuCtxPushCurrent(self._gpu.context))
        try:
            self.run(addresses)
        finally:
            cu.cuCtxPopCurrent()

    def _load(self) -> Lane:
        return Lane(MovablePlan(self._program, self._plan, self._gpu.description, self._names))

    def _new_lane(self, key: Hashable, stream: int, for_graph: bool) -> Lane:
        """A graph gets a lane of its own: it may be replayed on any stream."""
        graph_loses_it = for_graph and not self._library.keeps_graph_memory
        with self._gpu.setting_up():
            try:
                lane = self._unused.pop()
            except IndexError:
                lane = self._load()
            lane.lacks_scratch = self._scratch_bytes > LARGEST_KEPT_SCRATCH and not graph_loses_it
            scratch = [] if lane.lacks_scratch else self._plan.scratch_buffers
            lane.allocate(self._plan.state_buffers + scratch, self._gpu.handle)
        lane.plan.attach(stream)
        if for_graph:
            _in_graphs.append(lane)
        return self._lanes.setdefault(key, lane)


def _offsets(buffers: list[Buffer]) -> list[int]:
    """Of each buffer in one allocation, and of the end."""
    spans = (ceil_div(each.nbytes, ALIGNMENT) * ALIGNMENT for each in buffers)
    return list(itertools.accumulate(spans, initial=0))


def _capture_of(stream: int) -> int | None:
    """The number of the capture that the stream is in."""
    if cu.cuStreamIsCapturing(stream)[1] == NOT_CAPTURING:
        return None
    return int(check(cu.cuStreamGetCaptureInfo(stream))[1])


def _require_pinned(name: str, address: int) -> None:
    attribute = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    if cu.cuPointerGetAttribute(attribute, address)[0] != cu.CUresult.CUDA_SUCCESS:
        raise ArgumentError(
            f"{name} must be in pinned memory; use cupyx.empty_pinned or Tensor.pin_memory"
        )


def _release(device: Gpu, lanes: dict[Hashable, Lane], unused: list[Lane]) -> None:
    with device.setting_up():
        device.synchronize()
        for lane in [*lanes.values(), *unused]:
            if lane not in _in_graphs:
                lane.close()
