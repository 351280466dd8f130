"""Run a CUDA plan on the caller's stream. Each stream has a *lane*: a loaded plan of its own,
whose scratch, state and `__constant__` and `__device__` variables no other stream uses."""

import threading
import weakref
from collections.abc import Collection, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from cuda.bindings import driver as cu

from kernelsweep.backends.build import Program
from kernelsweep.backends.driver import Stream, check, new_stream
from kernelsweep.backends.gpu import describe_device
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.libraries import GpuLibrary
from kernelsweep.runtime.movable_plan import MovablePlan, offsets_of

LARGEST_KEPT_SCRATCH = 2**20  # more comes from the caller's allocator, on each call
PER_THREAD_STREAM = 2  # one handle for the default streams of all threads
NOT_CAPTURING = cu.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE

_in_graphs: list[MovablePlan] = []  # there is no telling when a graph is gone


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


class GpuRunner:
    def __init__(
        self,
        plan: Plan,
        program: Program,
        buffers: list[Buffer],
        on_host: Collection[str],
        library: GpuLibrary,
        place: int,
    ) -> None:
        self._plan, self._gpu, self._library = plan, gpu(place), library
        self._context, self._find_stream = int(self._gpu.context), library.stream_finder(place)
        names = [each.name for each in buffers + plan.state_buffers + plan.scratch_buffers]
        self._load = partial(MovablePlan, program, plan, self._gpu.description, names)
        self._on_host = [
            (position, each.name)
            for position, each in enumerate(buffers)
            if each.name in on_host and each.size
        ]
        *self._scratch_offsets, self._scratch_bytes = offsets_of(plan.scratch_buffers)
        whole = Buffer("scratch", (self._scratch_bytes,), np.dtype(np.uint8))
        self._new_scratch = library.allocator(whole, place)
        self._lanes: dict[Hashable, MovablePlan] = {}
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
        addresses += lane.own_addresses
        if lane.lacks_scratch:
            # Freed on return, but the allocator hands it only to later work on this stream.
            scratch = self._new_scratch()
            start = self._library.address(scratch)
            addresses += [start + offset for offset in self._scratch_offsets]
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

    def _new_lane(self, key: Hashable, stream: int, for_graph: bool) -> MovablePlan:
        """A graph gets a lane of its own: it may be replayed on any stream."""
        graph_loses_it = for_graph and not self._library.keeps_graph_memory
        with self._gpu.setting_up():
            try:
                lane = self._unused.pop()
            except IndexError:
                lane = self._load()
            lane.lacks_scratch = self._scratch_bytes > LARGEST_KEPT_SCRATCH and not graph_loses_it
            scratch = [] if lane.lacks_scratch else self._plan.scratch_buffers
            lane.allocate(self._plan.state_buffers + scratch, self._gpu)
        lane.attach(stream)
        if for_graph:
            _in_graphs.append(lane)
        return self._lanes.setdefault(key, lane)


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


def _release(device: Gpu, lanes: dict[Hashable, MovablePlan], unused: list[MovablePlan]) -> None:
    with device.setting_up():
        device.synchronize()
        for lane in [*lanes.values(), *unused]:
            if lane not in _in_graphs:
                lane.close()
