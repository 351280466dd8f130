"""Hold the arrays of a call against an operation, and work out the dimensions from them."""

import inspect
import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernelsweep.core.errors import unknown_name
from kernelsweep.core.named_arguments import parameters, takes_everything
from kernelsweep.core.records import assignments
from kernelsweep.declaration.operation import Array, Arrays, Dimensions, Operation
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.shapes import Axis, OperandLayout, ShapeInference, is_whole
from kernelsweep.runtime import ArgumentError

Shapes = Mapping[str, tuple[int, ...]]
Teller = Callable[[Dimensions], Shapes]  # slow: it makes test inputs, or runs the reference


@dataclass(frozen=True)
class Match:
    """The arrays of one call, understood."""

    inference: ShapeInference
    given: Mapping[str, Buffer]
    dimensions: Dimensions
    layout: OperandLayout  # for the types
    axes: Mapping[str, list[Axis]]

    @property
    def inputs(self) -> list[str]:
        return self.layout.inputs

    @property
    def is_empty(self) -> bool:
        """Whether a count is 0 that no declared size has at 0."""
        declared = self.inference.declared
        return any(self.dimensions[n] == 0 and 0 not in declared[n] for n in self.inference.counts)

    @property
    def sized_by_data(self) -> list[str]:
        """The outputs whose room only the reference can vouch for, and only for this very data."""
        return [
            name
            for name, axes in self.axes.items()
            if name not in self.inputs
            and any(self._follows_data(name, index, axis) for index, axis in enumerate(axes))
        ]

    def buffers(self, config: Dimensions, inputs: Teller, outputs: Teller) -> dict[str, Buffer]:
        """All operands, with the shapes of those given checked."""
        dimensions, told = {**self.dimensions, **config}, dict[str, tuple[int, ...]]()

        def length(name: str, index: int, axis: Axis) -> int:
            if axis.formula and axis.is_stated:
                return axis.formula(dimensions)
            given = self.given[name].shape[index] if name in self.given else None
            if given is not None and axis.free and self._has_room(name, index, axis):
                return given
            if name not in told:
                told.update((inputs if name in self.inputs else outputs)(dimensions))
            # More rows than the data fills do no harm.
            return max(given or 0, told[name][0]) if axis.free and not index else told[name][index]

        buffers = {}
        for name, axes in self.axes.items():
            shape = tuple(length(name, index, axis) for index, axis in enumerate(axes))
            buffers[name] = self.given.get(name) or replace(self.layout[name], shape=shape)
            if buffers[name].shape != shape or min(shape, default=0) < 0:
                counts = {name: dimensions[name] for name in self.inference.counts}
                has = f", not {buffers[name].shape}" if name in self.given else ""
                raise ArgumentError(f"with {assignments(counts)}, {name} has shape {shape}{has}")
        return buffers

    def _has_room(self, name: str, index: int, axis: Axis) -> bool:
        if name in self.inputs:
            return True
        if index or not axis.bound or name not in self.given:
            return False
        return self.given[name].shape[0] >= axis.bound(self.dimensions)

    def _follows_data(self, name: str, index: int, axis: Axis) -> bool:
        """One that is as long as an input follows the shapes, and not the values."""
        of_inputs = (each.probed for given in self.inputs for each in self.axes[given] if each.free)
        return axis.free and axis.probed not in of_inputs and not self._has_room(name, index, axis)


class Matcher:
    def __init__(self, operation: Operation) -> None:
        self._operation, self.inference = operation, ShapeInference(operation)
        self.used = self._used()
        self.accepted = self.used | set(self.inference.shaping)
        self.tunable = {name for each in operation.implementations.values() for name in each.tune}

    def layouts(self, keywords: Dimensions) -> list[OperandLayout]:
        """Each set of operands that these keywords leave possible, the usual one first."""
        return [*map(self.inference.layout, self._variants(self._checked(keywords)))]

    def by_name(self, positional: Sequence[Array], named: Arrays, keywords: Dimensions) -> Arrays:
        """The arrays of a call. `keywords` are the dimensions among the named arguments."""
        layouts = self.layouts(keywords)
        names, known = list(layouts[0]), self.accepted.union(*layouts)
        if len(positional) > len(names):
            raise ArgumentError(
                f"too many arguments by position; the arrays are {', '.join(names)}"
            )
        arrays = dict(zip(names, positional, strict=False))
        if twice := arrays.keys() & named.keys():
            raise ArgumentError(f"{min(twice)} is passed both by position and by name")
        arrays |= {n: each for n, each in named.items() if n not in keywords and each is not None}
        if unknown := [name for name in arrays if name not in known]:
            raise ArgumentError(unknown_name("argument", unknown[0], known))
        return arrays

    def _checked(self, keywords: Dimensions) -> dict[str, Any]:
        """With NumPy's scalars as Python's."""
        plain = {n: v.item() if isinstance(v, np.generic) else v for n, v in keywords.items()}
        for name, value in plain.items():
            declared = [*self.inference.declared[name], *self._own_default(name)]
            if name not in self.accepted:
                raise ArgumentError(f"{name} only says how test inputs are drawn; leave it out")
            if name in self.inference.counts and not is_whole(value):
                raise ArgumentError(f"{name} must be an integer, not {value!r}")
            if all(isinstance(each, str) for each in declared) and value not in declared:
                raise ArgumentError(unknown_name(name, value, declared))
            if isinstance(declared[0], numbers.Real) and not isinstance(value, numbers.Real):
                raise ArgumentError(f"{name} must be a Python number, not {type(value).__name__}")
            if isinstance(declared[0], float):
                plain[name] = float(value)  # C and Fortran would be passed an integer
        return plain

    def match(self, given: Mapping[str, Buffer], keywords: Dimensions) -> Match:
        keywords, inference = self._checked(keywords), self.inference
        ranked = [(_faults(inference.layout(v), given), v) for v in self._variants(keywords)]
        faults, variant = min(ranked, key=lambda pair: len(pair[0]))
        if faults:
            raise ArgumentError(faults[0])
        axes, fitting = inference.axes(variant), [each for faults, each in ranked if not faults]
        # The types and names of the arrays settle an option if only one of its values fits.
        settled = {
            name: value
            for name, value in variant.items()
            if len(inference.declared[name]) > 1 and all(v.get(name) == value for v in fitting)
        }
        dimensions = self._solve(axes, given, settled | keywords)
        return Match(inference, given, dimensions, inference.layout(variant), axes)

    def _used(self) -> set[str]:
        """The dimensions that can change a result. The rest only say how inputs are drawn."""
        operation, declared = self._operation, self.inference.declared.keys()
        users: list[Any] = [operation.make_reference, operation.shapes, *operation.outputs.values()]
        for each in operation.implementations.values():
            users += [each.function, each.where, each.source]
        users = [each for each in users if callable(each) and not isinstance(each, type)]
        named = {name for each in users for name in parameters(each)}
        if any(map(takes_everything, users)):
            named |= declared - parameters(operation.make_inputs)
        return named & declared

    def _own_default(self, name: str) -> list[Any]:
        """Of a dimension that some sizes leave to the signature of a function."""
        functions: list[Any] = [self._operation.make_inputs, self._operation.make_reference]
        found = [inspect.signature(each).parameters.get(name) for each in functions]
        return [each.default for each in found if each and each.default is not each.empty]

    def _variants(self, keywords: Dimensions) -> list[dict[str, Any]]:
        """The ways to set the options that shape operands, with the default first."""
        inference, declared, layout = self.inference, self.inference.declared, self.inference.layout
        usual = {**inference.base, **self._operation.defaults, **keywords}
        first = {name: usual[name] for name in inference.options if name in usual}
        structure = layout(first).structure
        telling = {
            name: declared[name]
            for name in inference.options
            if name not in keywords
            and any(layout(first | {name: v}).structure != structure for v in declared[name])
        }
        points = itertools.product(*telling.values())
        return [first, *(first | dict(zip(telling, point, strict=True)) for point in points)]

    def _solve(
        self, axes: Mapping[str, list[Axis]], given: Mapping[str, Buffer], known: dict[str, Any]
    ) -> dict[str, Any]:
        inference, operation = self.inference, self._operation
        least = {name: min(1, *inference.declared[name]) for name in inference.counts}
        lengths = [
            (name, axis, length)
            for name, buffer in given.items()
            for axis, length in zip(axes[name], buffer.shape, strict=True)
        ]
        for name in known.keys() & least.keys() & set(inference.shaping):
            if known[name] < (lowest := min(least[name], 0)):
                raise ArgumentError(f"{name} must be at least {lowest}, not {known[name]}")
        impossible = {}
        for defaults in ({}, operation.defaults):
            known = {**defaults, **known}
            for name, axis, length in lengths * len(least):  # a pass reveals a count, or none does
                if len(unknown := axis.uses - known.keys()) == 1 and not unknown & self.tunable:
                    (count,) = unknown
                    values = axis.solve(count, least[count], known, length)
                    if not values and axis.is_so_at_zero(count, known, length):
                        values = range(1)
                    if len(values) == 1:
                        known[count] = values[0]
                    elif not values:
                        shape = given[name].shape
                        impossible[count] = f"no {count} gives {name} shape {shape}"
            for count in impossible.keys() - known.keys():
                raise ArgumentError(impossible[count])
        needed = self.used | (set(inference.shaping) & least.keys())
        if missing := [name for name in inference.base if name in needed and name not in known]:
            raise ArgumentError(f"the arrays do not tell {', '.join(missing)}; pass by keyword")
        return inference.base | known


def _faults(layout: OperandLayout, given: Mapping[str, Buffer]) -> list[str]:
    faults = [f"{name} does not go with the others" for name in given if name not in layout]
    if missing := [name for name in layout.inputs if name not in given]:
        faults.append(f"{missing[0]} is missing; the inputs are {', '.join(layout.inputs)}")
    for name, buffer in given.items():
        wanted = layout.get(name, buffer)
        if buffer.dtype != wanted.dtype:
            faults.append(f"{name} must have dtype {wanted.dtype}, not {buffer.dtype}")
        if len(buffer.shape) != len(wanted.shape):
            faults.append(
                f"{name} must be {len(wanted.shape)}-dimensional, but has shape {buffer.shape}"
            )
    return faults
