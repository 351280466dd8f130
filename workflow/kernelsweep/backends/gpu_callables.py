"""A callable on a GPU. Where it can be captured into a graph, it is timed as a kernel is."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from typing import Any

from cuda.bindings import driver as cu

from kernelsweep.backends.callables import CallableCalls
from kernelsweep.backends.cuda_plan import resources_of
from kernelsweep.backends.driver import check, nodes_of
from kernelsweep.backends.gpu import GpuRuntime, StreamRunnable
from kernelsweep.core.errors import WrongResult
from kernelsweep.core.poison import Poison
from kernelsweep.core.records import UNCAPTURED
from kernelsweep.declaration.plan import Buffer

ELSEWHERE = "works on another stream than the current one, and does not make the current one wait"
RECAPTURING_SECONDS = 0.25  # in all, for one callable


class GpuCallableCalls(CallableCalls, StreamRunnable):
    runtime: GpuRuntime

    def __init__(self, runtime: GpuRuntime, *arguments: Any) -> None:
        super().__init__(runtime, *arguments)
        # A graph goes on using its temporaries, so nothing else may be given their memory.
        self._pool = runtime.xp.cuda.MemoryPool()
        self._cupy_stream = runtime.cupy_stream
        self._torch_stream = self.torch and self.torch.cuda.ExternalStream(runtime.cupy_stream.ptr)
        self.captures, self._is_surveyed = self._contender.capture, False
        self._left: deque[Callable[[], object]] = deque()  # graphs on other temporaries
        self._temporary_bytes = 0  # of one graph, once that is known
        self._recapturing_seconds = 0.0

    def _on_our_stream(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with (
            self._cupy_stream,  # which undoes a `use()` of another
            self.runtime.xp.cuda.using_allocator(self._pool.malloc),
            self.torch.cuda.stream(self._torch_stream) if self.torch else nullcontext(),
        ):
            return work(*arguments)

    def run(self) -> float:
        return self._on_our_stream(super().run)

    def prepare(self, rounds: int) -> None:
        if not self._is_surveyed:
            self._is_surveyed = True
            self.captures = self.captures and self._on_our_stream(self._survey)
            self.has_temporaries = self.captures
            self.resources |= {} if self.captures else {"flags": UNCAPTURED}
        if rounds not in self._replays:
            self._on_our_stream(super().prepare, rounds)

    def lead_in(self, rounds: int) -> range:
        return self._on_our_stream(super().lead_in, rounds)

    def replay(self, rounds: int) -> float:
        return self._on_our_stream(super().replay, rounds)

    def relocate_temporaries(self, rounds: int, to_new: bool) -> None:
        """Their memory is a library's, so it takes a new graph to move them."""
        self._left.append(self._replays.pop(rounds))
        if (
            to_new
            and self._recapturing_seconds < RECAPTURING_SECONDS
            and self.runtime.has_room(len(self._left), self._temporary_bytes or self._held_bytes())
        ):
            begun, self._pool = time.monotonic(), self.runtime.xp.cuda.MemoryPool()
            before = self._held_bytes()
            self.prepare(rounds)
            self._temporary_bytes = self._held_bytes() - before
            self.has_temporaries = self._temporary_bytes != 0
            self._recapturing_seconds += time.monotonic() - begun
        else:
            self._replays[rounds] = self._left.popleft()

    def stay(self) -> None:
        self._left.clear()

    def poison(self, outputs: Iterable[Buffer], poison: Poison, copies: range) -> None:
        self._on_our_stream(super().poison, outputs, poison, copies)

    def collect(self) -> None:
        self._on_our_stream(super().collect)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], object]:
        launch = self._capture_with_torch(enqueue) if self.torch else super().capture(enqueue)
        results, copies = dict(self._results), range(self.copies)
        self._uncollected.clear()

        def replay(pool: object = self._pool) -> None:  # which must live as long as the graph
            self._results.update(results)
            self._uncollected.update(copies)
            launch()

        return replay

    def close(self) -> None:
        super().close()
        self.stay()
        self._results.clear()
        self._pool.free_all_blocks()

    def _held_bytes(self) -> int:
        return self._pool.total_bytes() + (self.torch.cuda.memory_reserved() if self.torch else 0)

    def _capture_with_torch(self, enqueue: Callable[[], None]) -> Callable[[], object]:
        graph = self.torch.cuda.CUDAGraph()  # its allocator must know of the capture
        graph.capture_begin(capture_error_mode="relaxed")
        try:
            enqueue()
        finally:
            graph.capture_end()
        return graph.replay

    def _survey(self) -> bool:
        """Whether a call can be captured. The driver's own capture tells, since PyTorch does not
        recover from one of its own that fails."""
        try:
            graph = self.stream.captured(lambda: self.call(0))
        except Exception as error:
            self._clear_last_error()
            return self._refuse_other_streams() if "UNJOINED" in str(error) else False
        finally:
            self._results.pop(0, None)  # nothing has computed it
        try:
            nodes = nodes_of(graph)
            self._note_resources(nodes)
        finally:
            cu.cuGraphDestroy(graph)
        return bool(nodes) or self._refuse_other_streams()

    def _refuse_other_streams(self) -> bool:
        """A baseline is timed until all streams are done; a winner would race with its caller."""
        self.runtime.synchronize()
        if self._is_kernel:
            raise WrongResult(ELSEWHERE)
        return False

    def _clear_last_error(self) -> None:
        """A launch that the capture refused leaves it for PyTorch's next."""
        self.runtime.synchronize()
        if self.torch:
            with suppress(RuntimeError):
                self.torch.ones(1, device="cuda")

    def _note_resources(self, nodes: list[Any]) -> None:
        for node in nodes:
            if check(cu.cuGraphNodeGetType(node)) == cu.CUgraphNodeType.CU_GRAPH_NODE_TYPE_KERNEL:
                launch = check(cu.cuGraphKernelNodeGetParams(node))
                function = (
                    launch.func if int(launch.func) else check(cu.cuKernelGetFunction(launch.kern))
                )
                threads = launch.blockDimX * launch.blockDimY * launch.blockDimZ
                own = resources_of(function, threads, launch.sharedMemBytes, self.runtime.device)
                if own["registers"] > self.resources.get("registers", -1):
                    self.resources |= own
