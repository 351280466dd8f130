"""How the shapes of an operation's operands follow from its dimensions.

Where a declaration does not say, the operands are made at small sizes, and each axis is fitted.
A fit only suggests which dimensions an array stands for. No operand is ever sized by one.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep.core.dtypes import traits
from kernelsweep.core.errors import InputError, describe
from kernelsweep.core.named_arguments import call
from kernelsweep.declaration import problem
from kernelsweep.declaration.catalogue import where_raised
from kernelsweep.declaration.operation import Array, Arrays, AtMost, Case, Dimensions, Operation
from kernelsweep.declaration.plan import Buffer, ceil_div

SMALL = 12
LARGE = 1031  # beyond a block, so that a count of blocks does not pass for a constant
LONGEST_AXIS = 2**40
# Data for the same dimensions: a seed, and what is then done to each input.
DRAWS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "usual": (0, np.asarray),
    "reseeded": (1, np.asarray),
    "zeros": (0, np.zeros_like),
    "huge": (0, lambda array: _scaled(array, 1e4)),
    "negated": (0, lambda array: _scaled(array, -1)),
}

Formula = Callable[[Dimensions], int]


@dataclass(frozen=True)
class Axis:
    """Unless it is stated, only the declaration's own functions can tell the length."""

    probed: tuple[int, ...]  # its length at each of the small sizes
    formula: Formula | None = None
    uses: frozenset[str] = frozenset()
    free: bool = False  # it depends on the data
    is_stated: bool = False  # whether the formula is from `shapes`
    bound: Formula | None = None  # of a free one

    def solve(self, name: str, least: int, known: Dimensions, length: int) -> range:
        """The values of the one unknown dimension that give this length."""

        def at(value: int) -> int:
            assert self.formula
            return self.formula({**known, name: value})

        values = range(least, LONGEST_AXIS)
        start, stop = (bisect_left(values, each, key=at) for each in (length, length + 1))
        return values[start:stop] if start < stop and at(values[start]) == length else range(0)

    def is_so_at_zero(self, name: str, known: Dimensions, length: int) -> bool:
        assert self.formula
        with suppress(ZeroDivisionError):
            return self.formula({**known, name: 0}) == length
        return False


class OperandLayout(dict[str, Buffer]):
    """The operands of one case, inputs first."""

    def __init__(self, inputs: Arrays) -> None:
        super().__init__({name: Buffer(name, x.shape, x.dtype) for name, x in inputs.items()})
        self.inputs = list(inputs)

    @property
    def structure(self) -> list[object]:
        return [(name, each.dtype, len(each.shape)) for name, each in self.items()]


class ShapeInference:
    """A dimension is a count, which shapes can reveal, or an option, such as a text or a real.
    With `inputs_only`, the reference is never run, and nothing is known of the outputs."""

    def __init__(self, operation: Operation, inputs_only: bool = False) -> None:
        self.operation, self._inputs_only = operation, inputs_only
        self._layouts: dict[str, OperandLayout | str] = {}  # or why it cannot be made
        self._axes: dict[str, dict[str, list[Axis]]] = {}
        self._edges = [{**operation.defaults, **size} for size in operation.edge_sizes]
        self.declared, always = operation.declared_dimensions(), operation.shared_dimensions()
        whole = [name for name in always if all(map(is_whole, self.declared[name]))]
        smoke, first = (operation.cases(each, "gpu")[0].dimensions for each in ("smoke", "default"))
        small = {name: min(first[name], SMALL) if name in whole else first[name] for name in always}
        working = (case for case in (small, *self._edges, smoke, first) if self._attempt(case))
        self.base = {name: value for name, value in next(working, small).items() if name in always}

        layout = self.layout()
        effects = {name: self._effects(name, name in whole) for name in self.declared}
        self.counts = [
            name
            for name in whole
            if all(each.structure == layout.structure for each in effects[name])
        ]
        # An option that could not be varied may do anything.
        self.shaping = [
            name
            for name, found in effects.items()
            if not found or any(each != layout for each in found) or self._reorders(name)
        ]
        self.options = [name for name in self.shaping if name not in self.counts]

    def axes(self, options: Dimensions) -> dict[str, list[Axis]]:
        """Of each operand, with the options set so."""
        if (key := repr(options)) not in self._axes:
            samples = self._samples(options)
            self._axes[key] = {
                name: [self._axis(name, index, samples) for index in range(len(buffer.shape))]
                for name, buffer in self.layout(samples[0]).items()
            }
        return self._axes[key]

    def layout(self, changes: Dimensions | None = None) -> OperandLayout:
        """At the base size, with these dimensions changed."""
        dimensions = {**self.base, **(changes or {})}
        if isinstance(found := self._make(dimensions, "usual"), str):
            raise InputError(
                f"{self.operation.name} cannot make its operands for {dimensions}: {found}"
            )
        return found

    def _axis(self, name: str, index: int, samples: list[dict[str, Any]]) -> Axis:
        probed = tuple(self.layout(sample)[name].shape[index] for sample in samples)
        if self.operation.shapes and name in call(self.operation.shapes, samples[0]):
            return self._declared_axis(name, index, samples, probed)
        counts = [count for count in self.counts if len({each[count] for each in samples}) > 1]
        fitted = _fit(samples, counts, probed)
        # Also with the usual options: a threshold that no test input reaches would hide it.
        is_varied = fitted and len(set(probed)) > 1
        is_free = self._depends_on_data(
            name, index, [self.base, *samples[: 1 if is_varied else None]]
        )
        return fitted if fitted and not is_free else Axis(probed, free=is_free)

    def _declared_axis(
        self, name: str, index: int, samples: list[dict[str, Any]], probed: tuple[int, ...]
    ) -> Axis:
        shapes, base = self.operation.shapes, samples[0]
        assert shapes

        def formula(dimensions: Dimensions) -> Any:
            return call(shapes, {**base, **dimensions})[name][index]

        for sample in samples:
            self.operation.require_shapes(sample, [self.layout(sample)[name]])
        if formula(base) is None:
            return Axis(probed, free=True)
        if isinstance(formula(base), AtMost):
            return Axis(probed, free=True, bound=lambda dimensions: formula(dimensions).length)
        uses = {
            count
            for count in self.counts
            if any(formula({count: sample[count]}) != probed[0] for sample in samples)
        }
        return Axis(probed, formula, frozenset(uses), is_stated=True)

    def _samples(self, options: Dimensions) -> list[dict[str, Any]]:
        """Each count varied alone, then all together, then the edge sizes."""
        cases = [self.base]
        cases += [self.base | {name: each} for name in self.counts for each in self._steps(name)]
        cases += [self._uneven(1), self._uneven(5)]
        cases = [{**case, **options} for case in cases + self._edges]
        structure = self.layout(cases[0]).structure
        return [c for c in cases if (found := self._attempt(c)) and found.structure == structure]

    def _uneven(self, step: int) -> dict[str, Any]:
        steps = enumerate(self.counts, start=1)
        return self.base | {name: self.base[name] + step * at for at, name in steps}

    def _reorders(self, name: str) -> bool:
        """An option that transposes an operand has no effect while its sides are equal."""
        if name in self.counts or not (usual := self._attempt(uneven := self._uneven(1))):
            return False
        found = (self._attempt(uneven | {name: value}) for value in self.declared[name])
        return any(each and each != usual for each in found)

    def _depends_on_data(self, name: str, axis: int, samples: Iterable[Dimensions]) -> bool:
        for sample in samples:
            layouts = (self._attempt(sample, draw) for draw in DRAWS)
            shapes = [each[name].shape for each in layouts if each and name in each]
            if len({shape[axis : axis + 1] for shape in shapes}) > 1:
                return True
        return False

    def _steps(self, name: str) -> list[int]:
        """Multiples too, for a count that has to be divisible."""
        start = self.base[name]
        large = ceil_div(LARGE, start) * start if start > 0 else LARGE
        steps = start + 1, 2 * start, min(large, max(self.declared[name]))
        return [step for step in dict.fromkeys(steps) if step != start]

    def _effects(self, name: str, is_count: bool) -> list[OperandLayout]:
        values = self._steps(name) if is_count else list(self.declared[name])
        values += [1.5 * value + 0.25 for value in values[:1] if isinstance(value, float)]
        others = [value for value in values if name not in self.base or value != self.base[name]]
        return [found for value in others if (found := self._attempt(self.base | {name: value}))]

    def _attempt(self, dimensions: Dimensions, draw: str = "usual") -> OperandLayout | None:
        """None for dimensions that the declaration does not allow."""
        found = self._make(dimensions, draw)
        return None if isinstance(found, str) else found

    def _make(self, dimensions: Dimensions, draw: str) -> OperandLayout | str:
        operation, key = self.operation, repr((sorted(dimensions.items()), draw))
        if key not in self._layouts:
            case, (seed, change) = Case("", dimensions), DRAWS[draw]
            try:
                with problem.global_generators_kept(), np.errstate(all="ignore"):
                    inputs = problem.make_inputs(operation, case, seed, np)
                    inputs = {name: change(array) for name, array in inputs.items()}
                    layout = OperandLayout(inputs)
                    if not self._inputs_only:
                        layout.update(output_buffers(operation, dimensions, inputs, np))
            except Exception as error:
                place = where_raised(error, operation.folder.parent)
                self._layouts[key] = f"{place}: {describe(error)}"
            else:
                self._layouts[key] = layout
        return self._layouts[key]


def output_buffers(
    operation: Operation, dimensions: Dimensions, inputs: Arrays, xp: ModuleType
) -> dict[str, Buffer]:
    """What the reference gives for these inputs."""
    if operation.reference_kernels:  # then the function tells the shapes alone
        assert operation.make_reference
        said = call(operation.make_reference, {**dimensions, **inputs})
        shapes = {name: np.broadcast_shapes(shape) for name, shape in said.items()}
    else:
        expected = problem.make_reference(operation, dimensions, inputs, xp)
        shapes = {name: each.shape for name, each in expected.items()}
    types = {name: operation.output_type(name, dimensions) for name in operation.outputs}
    return {name: Buffer(name, shapes[name], dtype) for name, dtype in types.items()}


def _scaled(array: Array, factor: float) -> Array:
    return np.asarray(array * factor, array.dtype) if traits(array.dtype).is_floating else array


def is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _fit(samples: Sequence[Dimensions], counts: list[str], lengths: tuple[int, ...]) -> Axis | None:
    """A sum such as n, 3, rows + 1 or h + fh - 1, or else a product such as 3 h w or n n."""
    table = np.array([lengths, *([each[name] for each in samples] for name in counts)], float).T
    constant, weights = _least_squares(table, counts)
    log_factor, powers = _least_squares(np.log(table[(table > 0).all(axis=1)]), counts)

    def as_sum(dimensions: Dimensions) -> int:
        return round(constant) + sum(each * dimensions[name] for name, each in weights.items())

    def as_product(dimensions: Dimensions) -> int:
        return round(math.exp(log_factor)) * math.prod(dimensions[n] ** powers[n] for n in powers)

    if tuple(map(as_sum, samples)) == lengths:
        return Axis(lengths, as_sum, frozenset(weights))
    if min(powers.values(), default=0) >= 0 and tuple(map(as_product, samples)) == lengths:
        return Axis(lengths, as_product, frozenset(powers))
    return None


def _least_squares(table: Array, counts: list[str]) -> tuple[float, dict[str, int]]:
    """For the first column: the constant term, and the whole weight of each count that has one."""
    terms = np.column_stack([np.ones(len(table)), table[:, 1:]])
    constant, *weights = np.linalg.lstsq(terms, table[:, 0])[0].tolist()
    whole = zip(counts, map(round, weights), strict=True)
    return constant, {name: weight for name, weight in whole if weight}
