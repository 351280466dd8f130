"""One problem's operands on the device: which inputs each of their copies holds, and the checks on
their bounds and their outputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from kernelsweep.backends.runtime import Region, Runnable, Runtime, bytes_for
from kernelsweep.bench import own_comparisons
from kernelsweep.bench.comparison import Written
from kernelsweep.bench.findings import element
from kernelsweep.bench.input_set import OTHER_SEED, Errors, InputSet, Leeway, Tolerances
from kernelsweep.bench.reference import Reference
from kernelsweep.bench.seals import Seal, seals_over
from kernelsweep.bench.shortage import MET, shortage
from kernelsweep.bench.task import Layout, Problem
from kernelsweep.core.dtypes import copied
from kernelsweep.core.errors import Trespass, TrialError, WrongResult
from kernelsweep.core.named_arguments import call
from kernelsweep.core.poison import Poison
from kernelsweep.core.records import Config
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.plan import Buffer, ceil_div
from kernelsweep.declaration.problem import Expected, operand_buffers

MOST_COPIES = 512
# In-place operands are restored between samples, so one pass has to fill a sample.
IN_PLACE_ROTATION = {"gpu": 4, "cpu": 1}

# The inputs of the first copy, of the odd ones, and of the other even ones.
Arrangement = tuple[InputSet, InputSet, InputSet]


def same_bytes(first: Arrays, second: Arrays) -> bool:
    return first.keys() == second.keys() and all(np.array_equal(first[n], second[n]) for n in first)


def groups(copies: int) -> list[range]:
    """The copies for each part of an arrangement."""
    return [range(1), range(1, copies, 2), range(2, copies, 2)]


class Workspace:
    def __init__(self, runtime: Runtime, problem: Problem, reference_config: Config) -> None:
        self.runtime, self.problem = runtime, problem
        self.reference = reference = Reference(runtime, problem, reference_config)
        inputs = reference.inputs()
        expected = reference.answers(inputs)
        with reference.faults():
            self.layout = self._measure(inputs, expected)
        self.inputs = [each for each in self.layout.buffers if each.name in inputs]
        self.in_place = [name for name in expected if name in inputs]
        self.unset = [each for each in self.layout.buffers if each.name not in inputs]
        self.operand_bytes = self.layout.operand_bytes
        self.copies = self._count_copies()
        runtime.release()
        self._require_room(expected)

        self.first = InputSet(reference, inputs, expected)
        self.second = self.first  # until `vary` finds another
        self.fresh: InputSet | None = None
        self.held: Arrangement = (self.first,) * 3
        self._placement = 0
        self._read_only = [name for name in inputs if name not in expected]
        del inputs, expected
        self.operands = {buffer.name: self._place(buffer) for buffer in self.layout.buffers}
        self._seals = seals_over(runtime, {name: self.operands[name] for name in self._read_only})
        runtime.release()

    @property
    def outputs(self) -> list[str]:
        """With the operands that any call has written."""
        return [name for name in self.operands if name not in self._read_only]

    @property
    def held_bytes(self) -> int:
        """Roughly, with the inputs and float64 answers of other seeds."""
        return (self.copies + 8) * self.operand_bytes

    @property
    def usual(self) -> Arrangement:
        return self.first, self.second, self.first

    def vary(self) -> None:
        """From now on, neighbouring copies hold different inputs, if there are any others."""
        self.second = self._of_next_seed or self.first

    def expect(self, seed: int) -> None:
        """Make `fresh` the inputs of this seed, if other seeds' fit."""
        is_made = self.fresh and self.fresh.reference.problem.seed == seed
        if self.second is not self.first and not is_made:
            self.fresh = self.draw(seed)
            self.runtime.release()

    def draw(self, seed: int, leeway: Leeway = OTHER_SEED) -> InputSet | None:
        """None where other inputs cannot be had, or need other shapes."""
        if not self.problem.source.has_reference or len(self.problem.case.files) == len(
            self.inputs
        ):
            return None
        return self.answered(self.reference.with_seed(seed), None, leeway)

    def answered(
        self, reference: Reference, inputs: Arrays | None, leeway: Leeway
    ) -> InputSet | None:
        """These inputs, or else those of the reference's seed, if they fit the operands."""
        try:
            inputs = reference.inputs() if inputs is None else inputs
            expected = reference.answers_to(inputs)
            if operand_buffers(self.problem.case, inputs, expected) != self.layout.buffers:
                return None
            found = InputSet(reference, inputs, expected, leeway, self.first)
            found.inputs = {name: self._on_device(each) for name, each in inputs.items()}
        except MemoryError:
            MET.set()
            return None
        except TrialError as fault:
            if fault.spoils_worker:
                raise
            return None
        return found

    def first_inputs(self) -> Arrays:
        """Until they are first replaced, those that are only read lie in the operands alone."""
        if missing := [name for name in self._read_only if name not in self.first.inputs]:
            self._check_seals(self._seals)
            self.first.inputs |= {
                name: copied(self.runtime.xp, self.operands[name].array(0)) for name in missing
            }
        return self.first.inputs

    @property
    def has_unchecked_copies(self) -> bool:
        """Whether a check of the first copy alone has left any."""
        return any(seal.is_unchecked for seal in self._seals[1:])

    def arrange(self, wanted: Arrangement, anew: bool = False, first_only: bool = False) -> None:
        """Nothing that an earlier call left behind may help the next. With `anew`, the first copy
        is loaded even if it holds these inputs. With `first_only`, the next call is on that."""
        if self._seals[0].is_unchecked:
            self._notice_writes()
        if wanted != self.held or anew:
            self.first_inputs()
            # Or what is damaged would be overwritten, or sealed as it is.
            loads_all = wanted[1:] != self.held[1:]
            self._check_seals([s for s in self._seals if loads_all or not s.knows(wanted)])
            parts = zip(wanted, (None if anew else self.held[0], *self.held[1:]), strict=True)
            for copies, (new, old) in zip(groups(self.copies), parts, strict=True):
                if new is not old:
                    self._load(self._read_only, new, copies)
            self.held = wanted
            for seal in self._seals:
                seal.renew(wanted)
        self.restore(1 if first_only else self.copies)

    def relocate(self, placement: int) -> None:
        """Move the operands to other physical memory, once for each number."""
        if placement != self._placement:
            self.runtime.relocate(self.operands.values())
            self._placement = placement

    def restore(self, copies: int) -> None:
        """What is updated in place, for the calls that follow on the first `copies`."""
        self._expect_calls()
        for span, held in self._spans(copies):
            self._load(self.in_place, held, span)

    def check_bounds(self, runnable: Runnable, first_only: bool = False) -> None:
        """With `first_only`, the inputs of the other copies may wait for a later check."""
        self._notice_writes()
        runnable.check_guards(but=self._read_only)  # their checksums cover their guards
        if self.problem.rules.outputs_declared:
            self._expect_calls()
        try:
            self._check_seals(self._seals[: 1 if first_only else None])
        except Trespass:
            runnable.check_guards()
            raise

    def check_outputs(
        self, tolerances: Tolerances, copies: int, poison: Poison | None
    ) -> dict[InputSet, Errors]:
        """In the first `copies`. Raises if any is wrong."""
        found: dict[InputSet, Errors] = {}
        for span, held in self._spans(copies):
            try:
                errors = self._judge(held, span, tolerances, poison)
            except WrongResult as wrong:
                if self._is_stale(held, span, tolerances):
                    wrong.amend(after="\nThese are the answers to the inputs of an earlier call.")
                raise
            found[held] = max(errors, found.get(held, errors), key=lambda each: each.usual)
        return found

    def refused(self, held: InputSet, copies: range, tolerances: Tolerances) -> set[str]:
        """The outputs that would not pass for these inputs, within these very tolerances."""
        if self.problem.operation.own_comparison:
            with suppress(WrongResult):
                self._judge(held, copies, tolerances, None)
                return set()
            return set(held.comparisons)
        return {
            name
            for name, each in held.comparisons.items()
            if each.worst(Written(self.operands[name], copies, None), np.inf).error
            > tolerances[name]
        }

    def written(self) -> Arrays:
        """The bytes of the operands that are outputs, or that any call has written."""
        to_host = self.runtime.to_host
        return {name: np.array(to_host(self.operands[name].data(0))) for name in self.outputs}

    @cached_property
    def _of_next_seed(self) -> InputSet | None:
        found = self.draw(self.problem.seed + 1)
        self.runtime.release()
        return found

    def _judge(
        self, held: InputSet, copies: range, tolerances: Tolerances, poison: Poison | None
    ) -> Errors:
        operation, before = self.problem.operation, {n: held.inputs[n] for n in self.in_place}
        for copy in copies if operation.canonical_form else ():
            own_comparisons.put_in_form(self.reference, self.operands, copy)
        if not operation.own_comparison:
            outputs = {
                name: Written(self.operands[name], copies, before.get(name, poison))
                for name in held.comparisons
            }
            return held.check(outputs, tolerances, lambda: self._is_stale(held, copies, tolerances))
        answers = {name: each.expected.answers[0] for name, each in held.comparisons.items()}
        for copy in copies:
            own_comparisons.verify(self.reference, self.operands, copy, before, answers)
        return Errors()

    def _is_stale(self, held: InputSet, copies: range, tolerances: Tolerances) -> bool:
        others = {self.first, self.second} - {held}
        if self.problem.operation.own_comparison or not others:
            return False
        passes = [not self.refused(each, copies[:1], tolerances) for each in (held, *others)]
        return any(passes) and not passes[0]

    def _load(self, names: Sequence[str], held: InputSet, copies: range) -> None:
        for name in names if copies else ():
            self.runtime.load(self.operands[name], held.inputs[name], copies)

    def _on_device(self, array: Array) -> Array:
        return copied(self.runtime.xp, array, always=False)

    def _spans(self, copies: int) -> list[tuple[range, InputSet]]:
        """The first `copies`, by the inputs that they hold."""
        spans = [range(copies)] if len(set(self.held)) == 1 else groups(copies)
        return [(span, held) for span, held in zip(spans, self.held, strict=False) if span]

    def _expect_calls(self) -> None:
        for seal in self._seals:
            seal.is_unchecked = True

    def _check_seals(self, seals: Sequence[Seal]) -> None:
        for seal in seals:
            if seal.is_unchecked and (changed := seal.changed()):
                raise Trespass(f"changes its input {changed[0]}{self._first_change(changed[0])}")
            seal.is_unchecked = False

    def _notice_writes(self) -> None:
        if self.problem.rules.outputs_declared:
            return
        changed = {name for seal in self._seals for name in seal.changed()}
        for name in [name for name in self._read_only if name in changed]:
            if name in self.problem.rules.constant:
                raise Trespass(f"changes its input {name}{self._first_change(name)}")
            self._read_only.remove(name)
            self.first.inputs[name] = self._on_device(self._original(self.first, name))
            self.in_place.append(name)
        for seal in self._seals:
            seal.regions = {name: seal.regions[name] for name in self._read_only}
            seal.is_unchecked = False

    def _original(self, held: InputSet, name: str) -> Array:
        return (held.inputs if name in held.inputs else self.reference.inputs())[name]

    def _measure(self, inputs: Arrays, expected: Mapping[str, Expected]) -> Layout:
        operation = self.problem.operation
        buffers = operand_buffers(self.problem.case, inputs, expected)
        operation.require_shapes(self.reference.values, buffers)
        values = {**self.reference.values, **inputs}
        moved = sum(b.nbytes * ((b.name in inputs) + (b.name in expected)) for b in buffers)
        far = [b for b in buffers if b.name in operation.on_host and self.runtime.xp is not np]
        crossing = (sum(b.nbytes for b in far if b.name in names) for names in (inputs, expected))
        return Layout(
            buffers,
            float(call(operation.flops, values)) if operation.flops else None,
            float(call(operation.bytes, values) if operation.bytes else moved),
            max(crossing) or None,
            self.problem.source.facts(self.problem.case),
        )

    def _count_copies(self) -> int:
        more = self.in_place and not self.problem.rules.few_copies
        factor = IN_PLACE_ROTATION[self.runtime.device.kind] if more else 1
        wanted = ceil_div(factor * self.runtime.rotation_bytes, max(self.operand_bytes, 1))
        return min(wanted, MOST_COPIES) if self.problem.timed else 1

    def _require_room(self, expected: Mapping[str, Expected]) -> None:
        """Fewer copies will do, and the row is then flagged as warm."""
        answers = [answer for output in expected.values() for answer in output.answers]
        beside = sum(a.nbytes for a in answers if not isinstance(a, self.runtime.xp.ndarray))
        free = self.runtime.free_bytes()
        while (
            needed := beside + sum(bytes_for(b, self.copies) for b in self.layout.buffers)
        ) > free:
            if self.copies == 1:
                raise shortage(needed, free)
            MET.set()
            self.copies //= 2

    def _place(self, buffer: Buffer) -> Region:
        name, inputs = buffer.name, self.first.inputs
        on_host = name in self.problem.operation.on_host
        region = self.runtime.region(
            buffer, self.copies, name in self._read_only, on_host, movable=self.problem.timed
        )
        if name in self._read_only:
            self.runtime.load(region, inputs.pop(name), region.every_copy)
        elif name in inputs:
            inputs[name] = self._on_device(inputs[name])
        return region

    def _first_change(self, name: str) -> str:
        runtime, region = self.runtime, self.operands[name]
        for copies, held in zip(groups(self.copies), self.held, strict=True):
            original = runtime.to_host(self._original(held, name)).reshape(-1)
            for copy in copies:
                now = runtime.to_host(region.array(copy)).reshape(-1)
                if (changed := now.view(np.uint8) != original.view(np.uint8)).any():
                    at = int(changed.argmax()) // now.itemsize
                    return (
                        f": {element(region.buffer, at)} is {now[at]!s}, expected {original[at]!s}"
                    )
        return ""
