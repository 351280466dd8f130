"""Workers of their own, for contenders that may share no process with any other."""

import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cached_property
from importlib import import_module
from typing import Any

import psutil

from kernelsweep.backends.compiler import CompilePool
from kernelsweep.bench.worker import REFERENCE, Worker, in_reference
from kernelsweep.core.machine import Hardware, free_memory

PROCESS_BYTES = 2**31  # with PyTorch, its context and its workspaces
OPERAND_SETS = 10  # copies, other seeds' inputs, their answers in float64, and its own results


class Apart:
    def __init__(self, hardware: Hardware, pool: CompilePool, timeout: float) -> None:
        self._hardware, self._pool, self._timeout = hardware, pool, timeout
        self._workers: dict[str, Worker] = {}  # the latest last
        self._builds: dict[str, Future[Any]] = {}
        self.is_used = False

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
        self._workers[name] = self._workers.pop(name) if name in self._workers else self._new(name)
        for oldest in list(self._workers)[: -self.room_for(operand_bytes)]:
            self._workers.pop(oldest).close()
        return self._workers[name]

    def start(self, names: Sequence[str], usual: Worker, operand_bytes: int) -> None:
        """Side by side, since importing PyTorch takes longer than judging a small problem.
        What fails here is met again, and reported, when its turn comes."""
        own = [self.worker(name, operand_bytes) for name in names[: self.room_for(operand_bytes)]]
        cores = self._pool.cores
        with ThreadPoolExecutor(cores + 1) as threads:  # the pool's would hand on their niceness
            threads.submit(usual.call, _import_torch, "torch._inductor.compile_fx")
            threads.submit(in_reference, self._hardware, cores, _import_torch, "torch._dynamo")
            for worker in own:
                threads.submit(worker.call, _import_torch)

    def build(self, call: tuple[Any, ...]) -> Future[Any]:
        """`call` is a function with its arguments, for a worker that ends after it."""

        def run() -> None:
            with closing(self._new(key)) as worker:
                worker.call(_import_torch)
                worker.call(*call, timeout=self._timeout, compiles=True)

        if (key := repr(call)) not in self._builds:
            self._builds[key] = self._pool.run(run)
        return self._builds[key]

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
        Worker(self._hardware, 1, REFERENCE).dismiss()

    def _new(self, name: str) -> Worker:
        return Worker(self._hardware, self._pool.cores, f"{name} {os.getpid()}")


def _import_torch(_: object, *further: str) -> None:
    from kernelsweep.core.libraries import import_torch

    import_torch(on_gpu=False)
    for name in further:
        with suppress(ImportError):  # these are not public, and only time depends on them
            import_module(name)
