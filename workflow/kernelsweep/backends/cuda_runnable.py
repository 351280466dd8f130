"""Time work on a GPU by replaying a graph that rotates through the copies of its operands."""

from abc import abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

from kernelsweep.backends.build import Program
from kernelsweep.backends.cuda_plan import Enqueue, LoadedPlan
from kernelsweep.backends.driver import Graph, Stream
from kernelsweep.backends.runtime import Operands, Runnable
from kernelsweep.declaration.plan import Plan

if TYPE_CHECKING:
    from kernelsweep.backends.gpu import GpuRuntime


class StreamRunnable(Runnable):
    def __init__(self, stream: Stream, operands: Operands) -> None:
        super().__init__(operands)
        self.stream = stream
        self._replays: dict[int, Callable[[], object]] = {}

    @abstractmethod
    def call(self, copy: int) -> None:
        """Enqueue one call."""

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], object]:
        return Graph(self.stream, enqueue).replay

    def run(self) -> float:
        return self.stream.time(lambda: self.call(0))

    def prepare(self, rounds: int) -> None:
        def enqueue() -> None:
            for copy in list(range(self.copies)) * rounds:
                self.call(copy)

        if rounds not in self._replays:
            self._replays[rounds] = self.capture(enqueue)

    def replay(self, rounds: int, lead_in: bool) -> float:
        self.prepare(rounds)
        if lead_in:
            self._replays[rounds]()  # the timed replay is submitted while this one runs
        return self.stream.time(self._replays[rounds]) / (rounds * self.copies)

    def close(self) -> None:
        self._replays.clear()


class CudaPlan(StreamRunnable):
    def __init__(
        self, runtime: "GpuRuntime", program: Program, plan: Plan, operands: Operands
    ) -> None:
        super().__init__(runtime.stream, operands)
        self._regions = runtime.regions_for(plan, self, operands)
        self._loaded = LoadedPlan(program, plan, runtime.device)
        self._calls: dict[int, Enqueue] = {}
        self.resources = self._loaded.resources

    def _bound(self, copy: int) -> Enqueue:
        if copy not in self._calls:
            addresses = {name: region.address(copy) for name, region in self._regions.items()}
            self._calls[copy] = self._loaded.bind(addresses)
        return self._calls[copy]

    def run(self) -> float:
        self._bound(0)
        return super().run()

    def prepare(self, rounds: int) -> None:
        for copy in range(self.copies):
            self._bound(copy)
        super().prepare(rounds)

    def call(self, copy: int) -> None:
        self._calls[copy](self.stream.handle)

    def close(self) -> None:
        super().close()
        self._loaded.close()
