"""A learnt chooser: which of a few configurations is fastest at a shape that nobody measured.

It predicts each one's time as a weighted sum of features, times a correction from the leaf of a
small tree. All of it is plain data, and each configuration is a row of the table `choosers`.
"""

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kernelsweep.core.device import Device
from kernelsweep.core.errors import InputError, describe
from kernelsweep.core.named_arguments import call, location
from kernelsweep.core.records import Config, Row, config_text
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.operation import Dimensions

Features = dict[str, float]
Tree = int | Sequence[Any]  # the number of a leaf, or [feature, threshold, at most, above]

WIDEST_ALIGNMENT = 128
MOST_FACTORS_FOR_ALL_PRODUCTS = 4
SHORTEST_US = 1e-6


@dataclass(frozen=True)
class Extent:
    """What varied among the shapes that it has learnt from."""

    numbers: Mapping[str, Sequence[float]]  # the lowest and the highest
    others: Mapping[str, Sequence[str]]  # each value, as text

    @classmethod
    def of(cls, shapes: Sequence[Dimensions]) -> "Extent":
        numbers, others = {}, {}
        for name in dict.fromkeys(name for shape in shapes for name in shape):
            values = [shape.get(name) for shape in shapes]
            if all(type(each) in (int, float) and each > 0 for each in values):  # type: ignore[operator]
                numbers[name] = [min(values), max(values)]  # type: ignore[type-var]
            else:
                others[name] = sorted(set(map(str, values)))
        return cls(numbers, others)  # type: ignore[arg-type]

    def terms(self, shape: Dimensions) -> Features:
        """The products of the dimensions."""
        sizes = self._sizes(shape)
        return {name: float(math.prod(map(sizes.__getitem__, own))) for name, own in self.products}

    def features(self, shape: Dimensions) -> Features:
        """Its `terms`, the dimensions' alignments, and a flag for each text."""
        found = self.terms(shape)
        for name, size in self._sizes(shape).items():
            found[f"alignment({name})"] = math.gcd(int(size), WIDEST_ALIGNMENT)
        for name, values in self.others.items():
            if len(values) > 1:
                found[f"{name}={shape.get(name)}"] = 1.0
        return found

    def distance(self, shape: Dimensions) -> float:
        """How far outside a shape lies, counted as `size_distance` counts."""
        outside = [
            max(math.log2(low / value), math.log2(value / high), 0) if value > 0 else 1
            for name, (low, high) in self.numbers.items()
            if isinstance(value := shape.get(name), int | float)
        ]
        unseen = [str(shape[n]) not in own for n, own in self.others.items() if n in shape]
        return sum(outside) + sum(unseen)

    @cached_property
    def products(self) -> list[tuple[str, Sequence[str]]]:
        """Each by its name, with its factors."""
        most = len(self._varying)
        counts = range(most + 1)
        if most > MOST_FACTORS_FOR_ALL_PRODUCTS:
            counts = (0, 1, most - 1, most)  # type: ignore[assignment]
        groups = (own for count in counts for own in itertools.combinations(self._varying, count))
        return [("*".join(own) or "1", own) for own in groups]

    def _sizes(self, shape: Dimensions) -> dict[str, float]:
        return {name: shape.get(name) or low for name, (low, _) in self._varying.items()}

    @cached_property
    def _varying(self) -> Mapping[str, Sequence[float]]:
        return {name: ends for name, ends in self.numbers.items() if ends[0] < ends[1]}


def declared_features(
    implementation: Implementation, config: Config, shape: Dimensions, device: Device
) -> Features:
    if not (function := implementation.features):
        return {}
    try:
        given = call(function, {**shape, **config, "device": device})
        found = {str(name): float(value) for name, value in given.items()}
        if not all(map(math.isfinite, found.values())):
            raise ValueError(f"{found} are not all finite")
    except InputError:
        raise
    except Exception as error:
        advice = "features must be a dict of numbers"
        raise InputError(f"{location(function)}: {advice}: {describe(error)}") from error
    return found


def tree_features(of_shape: Features, declared: Mapping[int, Features]) -> Features:
    """`declared` is by the number of each configuration that is valid at the shape."""
    own = {f"{at}.{name}": value for at, each in declared.items() for name, value in each.items()}
    return of_shape | own


def leaf_of(tree: Tree, features: Features) -> int:
    while not isinstance(tree, int):
        name, threshold, at_most, above = tree
        tree = at_most if features.get(name, 0.0) <= threshold else above
    return tree


@dataclass(frozen=True)
class Member:
    """One of a chooser's configurations."""

    implementation: str
    config: Config
    weights: Features  # microseconds for a unit of each; none, if the tree alone decides
    corrections: Sequence[float]  # the logarithm of a factor, for each leaf

    def cost(self, features: Features, leaf: int) -> float:
        terms = [weight * features.get(name, 0.0) for name, weight in self.weights.items()]
        return math.log(max(sum(terms or [1.0]), SHORTEST_US)) + self.corrections[leaf]


@dataclass(frozen=True)
class LearntChooser:
    extent: Extent
    tree: Tree
    members: Sequence[Member]

    def order(self, of_shape: Features, declared: Mapping[int, Features]) -> list[int]:
        """The numbers of the valid members, the likely fastest first."""
        leaf = leaf_of(self.tree, tree_features(of_shape, declared))
        return sorted(declared, key=lambda at: self.members[at].cost(of_shape | declared[at], leaf))

    def ranking(
        self, shape: Dimensions, device: Device, implementations: Mapping[str, Implementation]
    ) -> list[Member]:
        """Those that the declaration allows at this shape, the likely fastest first."""
        values = {**shape, "device": device}
        declared = {
            at: declared_features(own, each.config, shape, device)
            for at, each in enumerate(self.members)
            if (own := implementations.get(each.implementation)) and own.offers(each.config, values)
        }
        return [self.members[at] for at in self.order(self.extent.features(shape), declared)]

    def to_rows(self) -> list[Row]:
        shared = {"tree": json.dumps(self.tree), "extent": json.dumps(_fields(self.extent))}
        return [
            {
                "implementation": each.implementation,
                "config": config_text(each.config),
                "member": at,
                "weights": json.dumps(each.weights),
                "corrections": json.dumps(each.corrections),
                **shared,
            }
            for at, each in enumerate(self.members)
        ]

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> "LearntChooser | None":
        """Of one operation on one device."""
        if not (own := sorted((r for r in rows if r.get("tree")), key=lambda r: r["member"])):
            return None
        parts = "config", "weights", "corrections"
        members = [Member(r["implementation"], *(json.loads(r[n]) for n in parts)) for r in own]
        return cls(Extent(**json.loads(own[0]["extent"])), json.loads(own[0]["tree"]), members)


def _fields(extent: Extent) -> Row:
    return {"numbers": extent.numbers, "others": extent.others}
