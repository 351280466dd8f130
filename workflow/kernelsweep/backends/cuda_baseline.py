"""Capture a baseline into a graph, so that it is timed exactly as a kernel is."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kernelsweep.backends.cuda_runnable import StreamRunnable
from kernelsweep.backends.library_calls import LibraryCalls
from kernelsweep.backends.runtime import Operands


class CudaBaseline(StreamRunnable):
    def __init__(
        self, runtime: Any, calls: LibraryCalls, operands: Operands, capture: bool
    ) -> None:
        super().__init__(runtime.stream, operands)
        self._cupy, self._calls, self._capture = runtime.xp, calls, capture
        # A graph goes on using its temporaries, so nothing else may be given their memory.
        self._pool = self._cupy.cuda.MemoryPool()
        torch = calls.torch
        self._torch_stream = torch and torch.cuda.ExternalStream(runtime.cupy_stream.ptr)

    @contextmanager
    def _libraries_on_our_stream(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(self._cupy.cuda.using_allocator(self._pool.malloc))
            if torch := self._calls.torch:
                stack.enter_context(torch.cuda.stream(self._torch_stream))
            yield

    def call(self, copy: int) -> None:
        self._calls(copy)

    def run(self) -> float:
        with self._libraries_on_our_stream():
            return super().run()

    def prepare(self, rounds: int) -> None:
        with self._libraries_on_our_stream():
            self._calls.prepare(self.copies)
            super().prepare(rounds)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], object]:
        replay: Callable[[], object] = enqueue
        if self._capture and (torch := self._calls.torch):
            graph = torch.cuda.CUDAGraph()  # its allocator must know of the capture
            graph.capture_begin(capture_error_mode="relaxed")
            try:
                enqueue()
            finally:
                graph.capture_end()
            replay = graph.replay
        elif self._capture:
            return super().capture(enqueue)

        def replay_on_our_stream() -> None:
            with self._libraries_on_our_stream():
                replay()

        return replay_on_our_stream

    def collect(self) -> None:
        with self._libraries_on_our_stream():
            self._calls.collect()

    def close(self) -> None:
        super().close()
        self._calls.results.clear()
        self._pool.free_all_blocks()
