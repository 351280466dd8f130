"""Workers of their own, for contenders that may share no process with any other."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from functools import cached_property
from importlib import import_module
from typing import Any, TypeVar

import psutil

from kernelsweep.backends.compiler import CompilePool
from kernelsweep.bench.worker import REFERENCE, Result, Worker, in_reference
from kernelsweep.core.machine import Hardware, free_memory

Item = TypeVar("Item")

PROCESS_BYTES = 2**31  # with PyTorch, its context and its workspaces
OPERAND_SETS = 10  # copies, other seeds' inputs, their answers in float64, and its own results


class Apart:
    def __init__(self, hardware: Hardware, pool: CompilePool, timeout: float) -> None:
        self._hardware, self._pool, self._timeout = hardware, pool, timeout
        self._workers: dict[str, Worker] = {}  # the latest last
        self._builds: dict[str, Future[Any]] = {}
        self._has_room = True  # for all that were asked for so far
        self._choosing = threading.Lock()
        self.is_used = False
        self.at_once = 1  # how many share the device just now

    def room_for(self, operand_bytes: int) -> int:
        """How many can be there at once, beside the baselines' and the reference's."""
        each = PROCESS_BYTES + OPERAND_SETS * operand_bytes
        return max(self._memory // each - 2, 1)

    @cached_property
    def _memory(self) -> int:
        """As it was before the first of them started."""
        return min(psutil.virtual_memory().total, free_memory(self._hardware) or 2**62)

    @property
    def processes(self) -> int:
        return sum(each.is_running for each in self._workers.values()) + self.is_used

    def worker(self, name: str, operand_bytes: int) -> Worker:
        with self._choosing:
            self._workers[name] = own = self._workers.pop(name, None) or self._new(name)
            oldest = list(self._workers)[: -self.room_for(operand_bytes)]
            self._has_room &= not oldest
            for each in oldest if self.at_once == 1 else ():  # or it might be at work
                self._workers.pop(each).close()
        return own

    def start(
        self, names: Sequence[str], usual: Worker, operand_bytes: int, then: Callable[[], object]
    ) -> None:
        """Side by side, since importing PyTorch takes longer than judging a small problem. `then`
        follows the first one's start, while the usual worker still imports the compiler. What
        fails here is met again, and reported, when its turn comes."""
        own = [self.worker(name, operand_bytes) for name in names[: self.room_for(operand_bytes)]]
        self._has_room &= len(own) == len(names)
        cores = self._pool.cores
        with ThreadPoolExecutor(cores + 1) as threads:  # the pool's would hand on their niceness
            threads.submit(usual.call, load_torch, "torch._inductor.compile_fx")
            threads.submit(in_reference, self._hardware, cores, load_torch, "torch._dynamo")
            for_profiler = ["torch._inductor.config"] * (self._hardware.kind == "gpu")
            started = [threads.submit(each.call, load_torch, *for_profiler) for each in own]
            wait(started[:1])
            then()

    def side_by_side(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """For what is not timed. In turn, unless there are workers of their own and all fit."""
        width = min(len(items), len(self._workers), self._pool.cores) if self._has_room else 1
        if width <= 1:
            return list(map(work, items))
        threads, self.at_once = ThreadPoolExecutor(width), width
        try:
            return list(threads.map(work, items))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)  # after a failure, `close` ends them
            self.at_once = 1

    def build(self, call: tuple[Any, ...]) -> Future[Any]:
        """`call` is a function with its arguments, for a worker that ends after it."""

        def run() -> None:
            with closing(self._new(key)) as worker:
                worker.call(load_torch)
                worker.call(*call, timeout=self._timeout, compiles=True)

        if (key := repr(call)) not in self._builds:
            self._builds[key] = self._pool.run(run)
        return self._builds[key]

    def close(self, *others: Worker) -> None:
        """With these `others`, side by side: a CUDA context takes long to end."""
        with ThreadPoolExecutor() as threads:
            closings = threads.map(Worker.close, [*self._workers.values(), *others])
            Worker(self._hardware, 1, REFERENCE).dismiss()
            list(closings)

    def _new(self, name: str) -> Worker:
        return Worker(self._hardware, self._pool.cores, f"{name} {os.getpid()}")


def load_torch(_: object, *further: str) -> None:
    """In a worker, with these further modules."""
    from kernelsweep.core.libraries import import_torch

    import_torch(on_gpu=False)
    for name in further:
        with suppress(ImportError):  # these are not public, and only time depends on them
            import_module(name)
