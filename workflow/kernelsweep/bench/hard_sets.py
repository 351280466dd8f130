"""A workspace's hard values with their answers: which of them count, and what none can tell."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kernelsweep.bench.hard_values import HardCase, hard_cases
from kernelsweep.bench.input_set import HARD_SLACK, InputSet, Leeway, Tolerances
from kernelsweep.bench.workspace import Workspace
from kernelsweep.core.dtypes import traits
from kernelsweep.core.error_measure import worst_error
from kernelsweep.core.errors import TrialError
from kernelsweep.declaration.operation import Arrays

USUAL, NEXT_SEED = "the usual inputs", "the inputs of the next seed"
KEPT_BYTES = 2**22  # the sets of larger operands are made anew for each kernel
FEWEST_CASES = 12  # for large operands, or once a slow reference has had its time
LARGE_BYTES, REFERENCE_SECONDS = 2**26, 20
ZEROS, UNTOUCHED, OTHERS = "zeros", "no update at all", "the answer to other inputs"

Pretence = tuple[str, str]  # an output, and what stands in for it


@dataclass
class Evidence:
    """What became of outputs that were not computed from the inputs."""

    refused: set[Pretence] = field(default_factory=set)
    passed: set[Pretence] = field(default_factory=set)  # although they are not the answer
    is_trivial: bool = True  # zeros, or no update, were the very answer each time

    def blindness(self) -> str | None:
        if unseen := sorted(self.passed - self.refused, reverse=True):
            name, instead = unseen[0]
            return f"{instead} would pass as {name} in every case tried; narrow the tolerance"
        if self.is_trivial:
            return "a kernel that computes nothing is right in every case tried; change the inputs"
        return None


class HardSets:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._made = workspace, dict[str, InputSet | None]()
        operation, values = workspace.problem.operation, workspace.reference.values
        self._domains = {
            each.name: operation.domain(each.name, values) for each in workspace.inputs
        }
        self.cases = hard_cases(workspace.inputs, self._domains)
        most = FEWEST_CASES if workspace.operand_bytes > LARGE_BYTES else None
        self.names = [USUAL, NEXT_SEED, *self.cases][:most]
        self._seconds: dict[str, float] = {}
        self._floors: dict[str, dict[tuple[str, float], float]] = {}  # dearer than their sets
        self._counts: dict[tuple[str, str], bool] = {}

    def worth_trying(self, tolerances: Tolerances, after: str | None) -> list[str]:
        """Not those that another kernel's failure has shown not to count."""
        every = [USUAL, NEXT_SEED, *self.cases]
        later = every[every.index(after) + 1 :] if after else every
        wanted = [name for name in later if name in self.names]
        return [name for name in wanted if self._counts.get((name, repr(tolerances)), True)]

    def get(self, name: str) -> InputSet | None:
        """None for a case that the domains rule out, or that the reference does not answer."""
        if name in self.names and name not in self._made:
            if self._workspace.operand_bytes > KEPT_BYTES:
                self._made.clear()
            began = time.monotonic()
            if made := self._make(name):
                made.floors = self._floors.setdefault(name, made.floors)
            self._made[name] = made
            self._seconds.setdefault(name, time.monotonic() - began)
            if sum(self._seconds.values()) > REFERENCE_SECONDS:
                self.names = self.names[: max(FEWEST_CASES, len(self._seconds))]
        return self._made.get(name)

    def counts(self, name: str, tolerances: Tolerances) -> bool:
        """Whether a right kernel has to pass this case."""
        if (key := (name, repr(tolerances))) not in self._counts:
            self._counts[key] = self._is_fair(name, tolerances)
        return self._counts[key]

    def _is_fair(self, name: str, tolerances: Tolerances) -> bool:
        found, workspace = self.get(name), self._workspace
        try:
            if not (found and workspace.problem.operation.own_comparison):
                return bool(found and found.is_well_conditioned(tolerances))
            return not self._refused(found, found.rounded_answers(), tolerances)
        except TrialError as fault:
            if fault.spoils_worker:
                raise
            return False

    def weigh(self, tolerances: Tolerances, evidence: Evidence) -> Evidence:
        """Add to it until it shows that the check can fail."""
        first = self._workspace.first
        evidence.is_trivial &= bool(self._workspace.inputs)
        for number, each in enumerate(self._counting(tolerances)):
            allowed = {name: each.allowed(tolerance) for name, tolerance in tolerances.items()}
            idle = {name: self._idle(each, name) for name in each.comparisons}
            others = {name: first.answer(name) for name in each.comparisons}
            for outputs in (idle, others)[: 1 + (each is not first)]:
                refused = self._refused(each, outputs, allowed)
                for name, output in outputs.items():
                    in_place = name in self._workspace.in_place
                    pretence = (
                        name,
                        OTHERS if outputs is others else UNTOUCHED if in_place else ZEROS,
                    )
                    if _differs(each, name, output):
                        (evidence.refused if name in refused else evidence.passed).add(pretence)
                        evidence.is_trivial &= outputs is others
            if number and not evidence.blindness():
                break
        return evidence

    def _counting(self, tolerances: Tolerances) -> Iterator[InputSet]:
        yield self._workspace.first
        for name in self.names[1:]:
            if (found := self.get(name)) and (name == NEXT_SEED or self.counts(name, tolerances)):
                yield found

    def _idle(self, held: InputSet, name: str) -> np.ndarray:
        """What a kernel leaves that does nothing, if the output starts as zeros."""
        if name in self._workspace.in_place:
            return self._workspace.runtime.to_host(held.inputs[name])
        return np.zeros(held.comparisons[name].expected.shape)

    def _refused(self, held: InputSet, outputs: Arrays, tolerances: Tolerances) -> set[str]:
        workspace = self._workspace
        workspace.arrange((held, *workspace.held[1:]))
        for name, output in outputs.items():
            region = workspace.operands[name]
            with np.errstate(all="ignore"):
                workspace.runtime.load(region, np.array(output, region.buffer.dtype), range(1))
        return workspace.refused(held, range(1), tolerances)

    @cached_property
    def _inputs(self) -> Arrays:
        to_host = self._workspace.runtime.to_host
        return {name: to_host(each) for name, each in self._workspace.first_inputs().items()}

    def _make(self, name: str) -> InputSet | None:
        workspace = self._workspace
        if name == NEXT_SEED:
            return workspace.draw(workspace.problem.seed + 1)
        case: HardCase | None = self.cases.get(name)
        inputs = case.applied(self._inputs, self._domains) if case else self._inputs
        if inputs is None:
            return None
        leeway = Leeway(HARD_SLACK, case.sees_small) if case else Leeway(1, sees_small=True)
        in_order = {each.name: inputs[each.name] for each in workspace.inputs}
        return workspace.answered(workspace.reference, in_order, leeway)


def _differs(held: InputSet, name: str, output: np.ndarray) -> bool:
    """By more than rounding."""
    comparison = held.comparisons[name]
    with np.errstate(all="ignore"):
        rounded = np.array(output, comparison.expected.dtype)
    error, _ = worst_error(rounded, [held.answer(name)], comparison.scale)
    return error > traits(comparison.expected.dtype).tolerance
