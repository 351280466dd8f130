"""Compile, check and time from a job: every fault of a kernel comes back as a `Trial`."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from kernelsweep.backends.build import ForeignImplementation, Program, plan_and_build
from kernelsweep.backends.compiler import CompilePool
from kernelsweep.backends.triton_kernels import Listing
from kernelsweep.bench import locks
from kernelsweep.bench.apart import Apart, load_torch
from kernelsweep.bench.compiling import NO_TRITON
from kernelsweep.bench.lanes import Lane, take_lane
from kernelsweep.bench.session import Session
from kernelsweep.bench.shortcuts import STRESS_SECONDS
from kernelsweep.bench.task import Callee, Candidate, Checked, Layout, Problem
from kernelsweep.bench.worker import EXITED, PATIENCE_SECONDS, Result, Worker
from kernelsweep.core.device import Device
from kernelsweep.core.errors import REPEAT, TrialError, Unavailable, WrongResult
from kernelsweep.core.machine import Hardware, require_one_cupy
from kernelsweep.core.named_arguments import parameters
from kernelsweep.core.records import Config, Status, Trial, config_text
from kernelsweep.declaration.contenders import Baseline, Contender, Implementation
from kernelsweep.declaration.operation import Arrays

STEPS_BESIDE_SAMPLES = 3  # of a trial: the first check, getting ready, and the last check


@dataclass(frozen=True)
class Entry:
    """An implementation in one configuration, or a baseline."""

    contender: Contender
    config: Config
    built: Candidate | None = None  # already, or by another revision
    capture: bool = True  # if not, it is timed with the host's launches


class Executor:
    def __init__(
        self, hardware: Hardware, worker: Worker, pool: CompilePool, timeout: float
    ) -> None:
        self.hardware, self.worker, self.timeout = hardware, worker, timeout
        self.pool, self.lane = pool, worker.lane
        self._unrehearsed: list[tuple[Problem, Candidate, Device]] = []
        self._spoil_rehearsals: set[tuple[str, str]] = set()  # operations and their callables
        self._uncapturable: set[tuple[str, str]] = set()
        self.apart = Apart(hardware, pool, timeout)
        self._interpreter: Executor | None = None
        self._layouts: dict[tuple[str, str], Layout | TrialError] = {}

    @cached_property
    def device(self) -> Device:
        return self.worker.call(Session.device)

    @property
    def processes(self) -> int:
        """On the device, that are ours or idle while we time."""
        return 1 + self.apart.processes + (len(self.worker.others()) if self.lane.number else 0)

    def load_libraries(self, contenders: Iterable[Contender]) -> None:
        """PyTorch takes seconds to import, which no other lane should have to wait for."""
        own = [e for e in contenders if e.is_callable and "torch" in parameters(e.function)]
        if own and self.lane.number:
            compilers = ["torch._inductor.compile_fx"] * any(map(uses_torch_compile, own))
            with suppress(Unavailable):
                self.worker.call(load_torch, *compilers)

    def values(self, problem: Problem, config: Config) -> dict[str, Any]:
        return {**problem.case.dimensions, **config, "device": self.device}

    def layout(self, problem: Problem, reference_config: Config) -> Layout:
        """Raises a `TrialError` if the problem does not fit or has no reference."""
        key = problem.key, config_text(reference_config)
        if key not in self._layouts:
            self.apart.is_used |= problem.operation.source is not None
            try:
                with self.lane.untimed():
                    self._layouts[key] = self.worker.call(Session.layout, problem, reference_config)
            except TrialError as fault:
                self._layouts[key] = fault
        found = self._layouts[key]
        if isinstance(found, TrialError):
            raise found
        return found

    @property
    def interpreter(self) -> "Executor":
        """One that runs Triton kernels on the CPU. Triton decides that when it is imported."""
        if not self._interpreter:
            quiet = "ignore::RuntimeWarning"  # NumPy's, of overflows in lanes that are masked
            worker = self.worker.sibling(TRITON_INTERPRET="1", PYTHONWARNINGS=quiet)
            self._interpreter = Executor(self.hardware, worker, self.pool, self.timeout)
        return self._interpreter

    def close(self) -> None:
        self.apart.close(*(each.worker for each in (self, self._interpreter) if each))

    def worker_for(self, problem: Problem, entry: Entry) -> Worker:
        if not (name := problem.source.process_of(entry.contender, entry.config)):
            return self.worker
        return self.apart.worker(name, self.layout(problem, {}).operand_bytes)

    def build_ahead(self, problem: Problem, entries: Iterable[Entry]) -> list[Future[Any]]:
        """Those that build themselves, in processes of their own."""
        builders = (problem.source.builder_of(each.contender, each.config) for each in entries)
        return [self.apart.build(each) for each in builders if each]

    def start_ahead(
        self, problem: Problem, entries: Sequence[Entry], seed: int | None = None
    ) -> None:
        """The builds of those that have their own workers, and these with their operands. With a
        `seed`, the inputs of a final too. What fails is met again, and reported, in its turn."""

        def load(name: str) -> None:
            with suppress(TrialError):
                worker = self.apart.worker(name, operand_bytes)
                worker.call(Session.layout, problem, {})
                if seed is not None:
                    worker.call(Session.ready_for_final, problem, {}, seed)

        self.build_ahead(problem, entries)
        places = (problem.source.process_of(each.contender, each.config) for each in entries)
        if names := list(filter(None, dict.fromkeys(places))):
            known = self._layouts.get((problem.key, config_text({})))
            operand_bytes = known.operand_bytes if isinstance(known, Layout) else 0
            self.apart.is_used = True
            self.apart.start(names, self.worker, operand_bytes, partial(load, names[0]))
            with suppress(TrialError):
                operand_bytes = self.layout(problem, {}).operand_bytes
                if len(names) <= self.apart.room_for(operand_bytes):
                    self.apart.side_by_side(load, names[1:])

    def compile_ahead(
        self, problem: Problem, entries: Iterable[Entry], absent: Device | None = None
    ) -> None:
        """Callables may be compiled for a device that is `absent`."""
        for entry in _largest_first(list(entries), self.pool.cores // 2):
            if problem.source.process_of(entry.contender, entry.config):
                self.build_ahead(problem, [entry])
                continue
            with suppress(TrialError):  # it is reported when its turn comes
                candidate, _ = self._begin(problem, entry)
                is_safe = _place(problem, entry) not in self._spoil_rehearsals
                if (
                    _may_use_triton(entry.contender)
                    and is_safe
                    and (absent or self.hardware.kind == "gpu")
                ):
                    self._unrehearsed.append((problem, candidate, absent or self.device))

    def listings(self, problem: Problem, entry: Entry, device: Device) -> list[Listing]:
        """A callable's Triton kernels, compiled for a device. Raises a `TrialError` for a fault."""
        if not _may_use_triton(entry.contender):
            raise Unavailable(NO_TRITON)
        assert isinstance(entry.contender, Implementation)
        entry.contender.require_device(device)
        self.compile_ahead(problem, [entry], device)
        self._rehearse()
        return self.worker.call(Session.listings, problem, self.candidate(problem, entry), device)

    def candidate(self, problem: Problem, entry: Entry) -> Candidate:
        """Waits for the compiler. Raises a `TrialError` if there is nothing to run."""
        candidate, compiling = self._begin(problem, entry)
        builds = self.build_ahead(problem, [entry])
        # Compilers would share the cores being timed, and builders the GPU.
        if (self.hardware.kind == "cpu" and problem.timed) or self.apart.is_used:
            wait(self.pool.unfinished())
        for each in builds:
            each.result()
        if not (compiling and candidate.plan):
            return candidate
        plan, program = candidate.plan, compiling.result()
        if isinstance(entry.contender, ForeignImplementation):
            plan = entry.contender.fitted(plan, program)
        return replace(candidate, plan=plan, program=program)

    def call(
        self,
        function: Callable[..., Result],
        problem: Problem,
        entry: Entry,
        *arguments: Any,
        timeout: float = 0,
        fresh_seed: int | None = None,
        **options: Any,
    ) -> Result:
        """`function(session, problem, candidate, *arguments)` in the worker. With a `fresh_seed`,
        the inputs of a final are there for it."""
        candidate = self.candidate(problem, entry)
        self._rehearse()
        worker = self.worker_for(problem, entry)
        # Neither making the operands nor a baseline that compiles counts against the timeout.
        worker.call(Session.layout, problem, candidate.reference_config)
        if fresh_seed is not None:
            worker.call(Session.ready_for_final, problem, candidate.reference_config, fresh_seed)
        timeout = max(timeout, self.timeout, PATIENCE_SECONDS if candidate.is_baseline else 0)
        timeout *= self.apart.at_once
        if candidate.callee and not candidate.is_baseline:
            worker.call(Session.ready_for_callable, problem, candidate)
            with worker.lane.off_device():
                worker.call(Session.await_compiler, problem, candidate)
            options["compiles"] = True
        return worker.call(function, problem, candidate, *arguments, timeout=timeout, **options)

    def outputs(self, problem: Problem, entry: Entry) -> Arrays:
        """The bytes that one call writes, by buffer. Raises a `TrialError` for a fault."""
        return self.call(Session.run_once, problem, entry)

    def verify(self, problem: Problem, entry: Entry) -> Trial:
        return self._run(Session.verify, problem, entry, timeout=self.timeout)

    def trial(self, problem: Problem, entry: Entry, best_us: float | None = None) -> Trial:
        """Verify and time. What is far slower than `best_us` gets a single sample."""
        steps = problem.rules.samples + STEPS_BESIDE_SAMPLES if problem.rules.samples else 1
        return self._run(Session.trial, problem, entry, best_us, timeout=steps * self.timeout)

    def stress(self, problem: Problem, entry: Entry, fresh_seed: int | None = None) -> Trial:
        """The checks that are too heavy for any but a winner. Give a `fresh_seed` if it has met
        none in a final."""
        timeout = STEPS_BESIDE_SAMPLES * self.timeout + STRESS_SECONDS[self.hardware.kind]
        meets = fresh_seed is not None
        trial = self._run(
            Session.stress, problem, entry, meets, timeout=timeout, fresh_seed=fresh_seed
        )
        with suppress(TrialError):  # nothing says that the altered inputs are valid
            if trial.ok and self.call(Session.repeats_itself, problem, entry):
                stale = WrongResult("on other inputs, it gives the answer of an earlier call")
                return self.failed(problem, entry, stale)
        return trial

    def failed(self, problem: Problem, entry: Entry, fault: TrialError) -> Trial:
        """The trial that ended in this fault, with the command that repeats it."""
        trial, name = fault.as_trial(entry.config), entry.contender.name
        seed = problem.seed if fault.seed is None else fault.seed
        command = problem.source.command(problem.case, seed, name, entry.config)
        if command and trial.status in (Status.WRONG, Status.CRASHED):
            trial.message += REPEAT + command
        return trial

    def accept(self, problem: Problem, entry: Entry, checked: Checked) -> Trial:
        """The worker's trial, once it has passed the check in this process, if there is one."""
        for when, written in checked.outputs:
            assert problem.source.verify
            try:
                problem.source.verify(entry.config, written)
            except WrongResult as wrong:
                raise WrongResult(f"{when}{wrong}") from wrong
        return replace(checked.trial, config=entry.config)

    def _run(
        self, method: Any, problem: Problem, entry: Entry, *arguments: Any, **options: Any
    ) -> Trial:
        try:
            checked = self.call(method, problem, entry, *arguments, **options)
            return self.accept(problem, entry, checked)
        except TrialError as fault:
            # Host code may call `exit` when CUDA refuses it something during a capture.
            may_be_refused = self.hardware.kind == "gpu" and entry.contender.is_callable
            place = _place(problem, entry)
            if may_be_refused and EXITED in str(fault) and place not in self._uncapturable:
                self._uncapturable.add(place)
                return self._run(method, problem, entry, *arguments, **options)
            return self.failed(problem, entry, fault)

    def _rehearse(self) -> None:
        """All that is waiting at once, so that one set of processes compiles it."""
        work, self._unrehearsed = self._unrehearsed, []
        if not work:
            return
        try:
            self.worker.call(Session.ready_for_callable, *work[0][:2])
            cores, timeout = self.pool.cores, 2 * self.timeout
            self.worker.call(Session.compile_ahead, work, cores, timeout=timeout, compiles=True)
        except TrialError as fault:  # its own trial meets it again
            if fault.spoils_worker:
                places = ((p.operation.name, c.callee.name) for p, c, _ in work if c.callee)
                self._spoil_rehearsals.update(places)

    def _begin(self, problem: Problem, entry: Entry) -> tuple[Candidate, Future[Program] | None]:
        operation, values = problem.operation, self.values(problem, entry.config)
        reference_config = operation.reference_config(entry.config)
        capture = entry.capture and _place(problem, entry) not in self._uncapturable
        if entry.built:
            return replace(entry.built, reference_config=reference_config, capture=capture), None
        layout = self.layout(problem, reference_config)
        allowed = problem.source.tolerances(entry.contender, values, layout)
        contender, verifies = entry.contender, problem.source.verify is not None
        candidate = Candidate(allowed, reference_config, returns_outputs=verifies, capture=capture)
        if not isinstance(contender, Implementation):
            return replace(candidate, callee=Callee(contender.name, entry.config, True)), None
        if contender.is_callable:
            if self.hardware.kind == "gpu":
                contender.require_device(self.device)
            return replace(candidate, callee=Callee(contender.name, entry.config)), None
        plan, build = plan_and_build(operation, contender, entry.config, values, layout.buffers)
        return replace(candidate, plan=plan), self.pool.submit(build)


def _largest_first(entries: list[Entry], count: int) -> list[Entry]:
    """Large values tend to unroll more, and a long compilation that began last would leave the
    other cores idle. Only `count` move, so that the first trials need not wait."""
    sizes = [math.prod(v or 1 for v in e.config.values() if isinstance(v, int)) for e in entries]
    largest = sorted(range(len(entries)), key=sizes.__getitem__, reverse=True)[:count]
    return [entries[number] for number in dict.fromkeys([*largest, *range(len(entries))])]


def _place(problem: Problem, entry: Entry) -> tuple[str, str]:
    return problem.operation.name, entry.contender.name


def _may_use_triton(contender: Contender) -> bool:
    is_own = contender.is_callable and not isinstance(contender, Baseline)
    return is_own and "torch" in parameters(contender.function)


def uses_torch_compile(contender: Contender) -> bool:
    """A guess, on which only time depends."""
    return isinstance(contender, Baseline) and "compile" in contender.name


@contextmanager
def open_executor(
    devices: Hardware | list[Hardware],
    cores: int,
    timeout: float,
    use: locks.Use = locks.Use.TIMED,
    lanes: int = 1,
) -> Iterator[Executor]:
    """An executor on the device, or on one of several. With `lanes`, in one of the first device's;
    its calls then raise `Crowded` where the others may have changed a result."""
    candidates = devices if isinstance(devices, list) else [devices]
    with ExitStack() as held:
        if lanes > 1:
            hardware, lane = candidates[0], held.enter_context(take_lane(candidates[0], lanes))
        else:
            hardware, lane = held.enter_context(locks.hold(*candidates, use=use)), Lane()
        if hardware.kind == "gpu":
            require_one_cupy()
        name = str(os.getpid()) if use is locks.Use.ASIDE else ""
        worker = Worker(hardware, cores, name, lane)
        for each in () if name or lane.number else worker.others():  # they hold memory
            each.dismiss()
        pool = held.enter_context(closing(CompilePool(cores)))
        executor = Executor(hardware, worker, pool, timeout)
        try:
            if lane.number:
                worker.claim()
            if use is not locks.Use.TIMED:
                held.enter_context(lane.untimed())
            yield executor
        except BaseException:
            worker.stop()
            raise
        finally:
            executor.close()
