"""The outputs of a call, from the shapes of its inputs alone. A length may be a tracer's symbol."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from kernelsweep.declaration.operation import Dimensions
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.shapes import Axis
from kernelsweep.runtime.matching import Match, Matcher

PROBES = (1, 2, 1031, 2**20 + 7)


def traced_outputs(
    matcher: Matcher,
    given: Mapping[str, Buffer],
    keywords: Dimensions,
    example: Callable[[Any], Any],
    unknown: Callable[[], Any],
) -> dict[str, Buffer]:
    """`example` gives a symbol's present value, and `unknown` a symbol for a length that the data
    decide. Where no formula is stated, the symbols are fixed at their values."""

    def matched(value_of: Callable[[Any], Any]) -> Match:
        plain = {name: replace(b, shape=tuple(map(value_of, b.shape))) for name, b in given.items()}
        counts = {n: value_of(v) for n, v in keywords.items() if n in matcher.inference.counts}
        return matcher.match(plain, {**keywords, **counts})

    match = matched(example)
    symbols = {
        count: length
        for name, buffer in given.items()
        for axis, length in zip(match.axes[name], buffer.shape, strict=True)
        if (count := _count_that_is(axis, match.dimensions))
    } | dict(keywords)

    def length(name: str, index: int, axis: Axis) -> Any:
        if name in given:
            return given[name].shape[index]
        if axis.free:
            return unknown()
        if axis.is_stated and axis.formula and axis.uses <= symbols.keys():
            return axis.formula({**match.dimensions, **symbols})
        dimensions = matched(int).dimensions
        if axis.is_stated and axis.formula:
            return axis.formula(dimensions)
        return matcher.inference.layout(dimensions)[name].shape[index]

    outputs = (name for name in matcher.inference.operation.outputs)
    return {
        name: replace(
            match.layout[name],
            shape=tuple(length(name, *each) for each in enumerate(match.axes[name])),
        )
        for name in outputs
    }


def _count_that_is(axis: Axis, dimensions: Dimensions) -> str | None:
    if not (axis.is_stated and axis.formula and len(axis.uses) == 1):
        return None
    (count,) = axis.uses
    is_same = all(axis.formula({**dimensions, count: each}) == each for each in PROBES)
    return count if is_same else None
