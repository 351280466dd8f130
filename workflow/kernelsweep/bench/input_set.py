"""One set of inputs with its answers, and what outputs must be like to pass for them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernelsweep.bench import own_comparisons
from kernelsweep.bench.comparison import Allclose, Comparison, Written
from kernelsweep.bench.reference import Reference
from kernelsweep.bench.sensitivity import Sensitivity
from kernelsweep.core.dtypes import finfo, traits
from kernelsweep.core.error_measure import components, worst_error
from kernelsweep.core.errors import WrongResult
from kernelsweep.declaration.operation import Array, Arrays
from kernelsweep.declaration.problem import Expected

Tolerances = Mapping[str, float]

WIDEST = 0.05  # no slack takes a tolerance beyond this
USUAL_AMPLIFICATION = 4  # which a tolerance is taken to allow for
WIDEST_FOR_SMALL = 0.25
HOPELESS = 1e6  # an error that no rounding explains


@dataclass(frozen=True)
class Leeway:
    """A tolerance is chosen for the inputs of one seed. Others must not fail by a hair."""

    slack: float = 1  # times the tolerance
    sees_small: bool = False  # whether the error of small elements applies too


OWN_SEED, OTHER_SEED, HARD_SLACK = Leeway(), Leeway(2), 10


class Errors(NamedTuple):
    usual: float = 0.0
    tolerance: float = 0.0
    small: float | None = None


class InputSet:
    def __init__(
        self,
        reference: Reference,
        inputs: Arrays,
        expected: dict[str, Expected],
        leeway: Leeway = OWN_SEED,
        usual: "InputSet | None" = None,
    ) -> None:
        """The `usual` set lends its scale to an answer that is all zero."""
        self.reference, self.inputs, self._leeway = reference, dict(inputs), leeway
        runtime, atol = reference.runtime, reference.problem.rules.atol
        self.comparisons = {
            name: Comparison(runtime, each)
            if atol is None
            else Allclose(runtime, each, inputs[name], atol)
            for name, each in own_comparisons.canonical_answers(reference, inputs, expected).items()
        }
        for name, lent in usual.comparisons.items() if usual else ():
            self.comparisons[name].scale = self.comparisons[name].scale or lent.scale
        self._with_neighbours: dict[str, Comparison] = {}
        self.floors: dict[tuple[str, float], float] = {}

    def answer(self, name: str) -> Array:
        """On the host."""
        return self.reference.runtime.to_host(self.comparisons[name].expected.answers[0])

    def check(
        self, outputs: Mapping[str, Written], tolerances: Tolerances, is_stale: Callable[[], bool]
    ) -> Errors:
        """Those of the output that is nearest to failing. Raises if one does. `is_stale` says
        whether the outputs answer other inputs."""
        found = [
            self._check(n, each, tolerances.get(n, 0), is_stale) for n, each in outputs.items()
        ]
        nearest = max(found, key=lambda each: each.usual / (each.tolerance or 1), default=Errors())
        small = [each.small for each in found if each.small is not None]
        return nearest._replace(small=max(small, default=None))

    def allowed(self, tolerance: float, amplification: float = 0) -> float:
        factor = max(self._leeway.slack, amplification / USUAL_AMPLIFICATION)
        return min(tolerance * factor, max(tolerance, WIDEST))

    def rounded_answers(self) -> Arrays:
        """What a kernel would give that rounds as the reference does in its precision."""
        with np.errstate(all="ignore"):
            return {
                name: answer.astype(self.comparisons[name].expected.dtype)
                for name, answer in self._sensitivity.in_own_precision.items()
            }

    def is_well_conditioned(self, tolerances: Tolerances) -> bool:
        """Whether the reference, in a kernel's precision, is well within the tolerances."""
        for name, rounded in self.rounded_answers().items():
            comparison, tolerance = self.comparisons[name], tolerances[name]
            answers = list(map(self.reference.runtime.to_host, comparison.expected.answers))
            if worst_error(rounded, answers, comparison.scale)[0] > tolerance / 2:
                return False
            needed = tolerance and tolerance * self._amplification(name) / USUAL_AMPLIFICATION
            if needed > max(HARD_SLACK * tolerance, WIDEST):
                return False
        return True

    def _check(
        self, name: str, written: Written, tolerance: float, is_stale: Callable[[], bool]
    ) -> Errors:
        comparison, allowed = self.comparisons[name], self.allowed(tolerance)
        if self._leeway == OWN_SEED:
            return Errors(*comparison.check(written, tolerance))
        errors = Errors(comparison.worst(written, math.inf).error, allowed)
        if errors.usual > HOPELESS or (errors.usual > max(allowed, WIDEST) and is_stale()):
            comparison.check(written, allowed)  # it raises, without running the reference again
        if errors.usual > allowed:
            allowed = self.allowed(tolerance, tolerance and self._amplification(name))
            errors = Errors(*self._forgiving(name).check(written, allowed))
        if not (self._leeway.sees_small and tolerance):
            return errors
        limit = min(math.sqrt(tolerance), WIDEST_FOR_SMALL)
        # Below the smallest normal number, hardware may flush to zero.
        floor = 2 * float(finfo(comparison.expected.dtype).tiny) / limit
        if (small := comparison.worst(written, math.inf, floor).error) > limit:
            floor = max(floor, self._floor(name, tolerance, limit))
            if (small := comparison.worst(written, math.inf, floor).error) > limit:
                small = self._forgiving(name).check_small(written, limit, floor)
        return errors._replace(small=small)

    def _amplification(self, name: str) -> float:
        """The largest, on the scale of the usual error."""
        answer = self.answer(name)
        moved = self._sensitivity.amplification(name, answer)
        with np.errstate(all="ignore"):
            relative = moved / (np.abs(components(answer)) + self.comparisons[name].scale)
        return float(np.max(relative, where=moved > 0, initial=0))

    def _floor(self, name: str, tolerance: float, limit: float) -> float:
        """The smallest scale on which all that rounding can do to an element is within `limit`."""
        if (name, tolerance) not in self.floors:
            answer = self.answer(name)
            noise = tolerance * self._sensitivity.amplification(name, answer)
            with np.errstate(all="ignore"):
                seen = np.abs(components(self.rounded_answers()[name] - answer))
                needed = np.fmax(noise, 2 * seen) / limit - np.abs(components(answer))
            self.floors[name, tolerance] = np.max(needed, where=~np.isnan(needed), initial=0)
        return float(self.floors[name, tolerance])

    def _forgiving(self, name: str) -> Comparison:
        if name not in self._with_neighbours:
            own, neighbours = self.comparisons[name], self._sensitivity.neighbours
            answers = [*own.expected.answers, *(each[name] for each in neighbours)]
            wider, shown = Expected(own.expected.dtype, answers), len(own.expected.answers)
            self._with_neighbours[name] = Comparison(
                self.reference.runtime, wider, own.scale, shown
            )
        return self._with_neighbours[name]

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        reference, to_host = self.reference, self.reference.runtime.to_host
        operation, inputs = reference.problem.operation, dict(self.inputs)
        shapes = {name: each.expected.shape for name, each in self.comparisons.items()}

        def answer(instead: Arrays) -> Arrays:
            expected = reference.answers_to(inputs, instead)
            if shapes != {name: each.shape for name, each in expected.items()}:
                raise WrongResult("the shapes of the answers depend on rounding")
            expected = own_comparisons.canonical_answers(reference, inputs, expected)
            return {name: to_host(each.answers[0]) for name, each in expected.items()}

        floating = {n: to_host(a) for n, a in inputs.items() if traits(a.dtype).is_floating}
        domains = {name: operation.domain(name, reference.values) for name in floating}
        return Sensitivity(answer, floating, domains, not operation.reference_kernels)
