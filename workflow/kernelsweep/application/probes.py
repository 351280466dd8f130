"""Find out what each dimension does to the operands, by making them at small sizes."""

from collections.abc import Callable, Iterable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from kernelsweep import problem
from kernelsweep.calling import call, parameters, takes_everything
from kernelsweep.draws import global_generators_kept
from kernelsweep.errors import InputError, describe
from kernelsweep.operation import Array, Arrays, Case, Dimensions, Operation
from kernelsweep.plan import Buffer, ceil_div

SMALL = 12
LARGE = 1031  # beyond a block, so that a count of blocks does not pass for a constant
# Data for the same dimensions: a seed, and what is then done to each input.
DRAWS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "usual": (0, np.asarray),
    "reseeded": (1, np.asarray),
    "zeros": (0, np.zeros_like),
    "negated": (0, lambda array: np.asarray(-array) if array.dtype.kind == "f" else array),
}


class Layout(dict[str, Buffer]):
    """The operands of one case, inputs first."""

    inputs: list[str]

    @property
    def structure(self) -> list[object]:
        return [(name, each.dtype, len(each.shape)) for name, each in self.items()]


class Probes:
    """A dimension is a count, which shapes can reveal, or an option, such as a text or a real."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self._layouts: dict[str, Layout | Exception] = {}
        groups = operation.sizes, operation.smoke_sizes, operation.cpu_sizes, operation.full_sizes
        timed = [{**operation.defaults, **size} for group in groups for size in group.values()]
        self._edges = [{**operation.defaults, **size} for size in operation.edge_sizes]
        cases = timed + self._edges
        self.declared: dict[str, list[Any]] = {name: [] for case in cases for name in case}
        for name, values in self.declared.items():
            for value in (case[name] for case in cases if name in case):
                if value not in values:
                    values.append(value)
        always = [name for name in self.declared if all(name in case for case in cases)]
        whole = [name for name in always if all(map(is_whole, self.declared[name]))]
        small = {name: timed[0][name] for name in always}
        small |= {name: min(small[name], SMALL) for name in whole}
        working = (case for case in (small, *self._edges, timed[0]) if self.attempt(case))
        self.base = {name: value for name, value in next(working, small).items() if name in always}

        layout = self.layout(self.base)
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
            if not found or any(each != layout for each in found)
        ]
        self.used = self._used()

    def layout(self, dimensions: Dimensions) -> Layout:
        found = self._make(dimensions, "usual")
        if isinstance(found, Exception):
            raise InputError(
                f"{self.operation.name} cannot make its operands for {dict(dimensions)}: "
                f"{describe(found)}"
            ) from found
        return found

    def attempt(self, dimensions: Dimensions, draw: str = "usual") -> Layout | None:
        """None for dimensions that the declaration does not allow."""
        found = self._make(dimensions, draw)
        return None if isinstance(found, Exception) else found

    def samples(self, options: Dimensions) -> list[dict[str, Any]]:
        """Each count varied alone, then all together, then the edge sizes."""
        cases = [self.base]
        cases += [self.base | {name: each} for name in self.counts for each in self._steps(name)]
        for step in (1, 5):
            steps = enumerate(self.counts, start=1)
            cases.append(self.base | {name: self.base[name] + step * at for at, name in steps})
        cases = [{**case, **options} for case in cases + self._edges]
        structure = self.layout(cases[0]).structure
        return [c for c in cases if (found := self.attempt(c)) and found.structure == structure]

    def depends_on_data(self, name: str, axis: int, samples: Iterable[Dimensions]) -> bool:
        for sample in samples:
            layouts = (self.attempt(sample, draw) for draw in DRAWS)
            shapes = [each[name].shape for each in layouts if each and name in each]
            if len({shape[axis : axis + 1] for shape in shapes}) > 1:
                return True
        return False

    def input_shapes(self, dimensions: Dimensions) -> dict[str, tuple[int, ...]]:
        with global_generators_kept():
            inputs = problem.make_inputs(self.operation, Case("", dimensions), 0, np)
        return {name: array.shape for name, array in inputs.items()}

    def _steps(self, name: str) -> list[int]:
        """Multiples too, for a count that has to be divisible."""
        start = self.base[name]
        large = ceil_div(LARGE, start) * start if start > 0 else LARGE
        steps = start + 1, 2 * start, min(large, max(self.declared[name]))
        return [step for step in dict.fromkeys(steps) if step != start]

    def _effects(self, name: str, is_count: bool) -> list[Layout]:
        values = self._steps(name) if is_count else list(self.declared[name])
        values += [1.5 * value + 0.25 for value in values[:1] if isinstance(value, float)]
        others = [value for value in values if name not in self.base or value != self.base[name]]
        return [found for value in others if (found := self.attempt(self.base | {name: value}))]

    def _used(self) -> set[str]:
        """The dimensions that can change a result. The rest only say how inputs are drawn."""
        operation = self.operation
        users: list[Any] = [operation.make_reference, operation.shapes, *operation.outputs.values()]
        for each in operation.implementations.values():
            users += [each.function, each.where, each.source]
        users = [each for each in users if callable(each) and not isinstance(each, type)]
        named = {name for each in users for name in parameters(each)}
        if any(map(takes_everything, users)):
            named |= self.declared.keys() - parameters(operation.make_inputs)
        return named & self.declared.keys()

    def _make(self, dimensions: Mapping[str, Any], draw: str) -> Layout | Exception:
        key = repr((sorted(dimensions.items()), draw))
        if key not in self._layouts:
            case, (seed, change) = Case("", dimensions), DRAWS[draw]
            try:
                with global_generators_kept(), np.errstate(all="ignore"):
                    inputs = problem.make_inputs(self.operation, case, seed, np)
                    inputs = {name: change(array) for name, array in inputs.items()}
                    outputs = output_buffers(self.operation, dimensions, inputs, np)
            except Exception as error:
                self._layouts[key] = error.with_traceback(None)
            else:
                made = {name: Buffer(name, x.shape, x.dtype) for name, x in inputs.items()}
                self._layouts[key] = layout = Layout(made | outputs)
                layout.inputs = list(inputs)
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


def is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)
