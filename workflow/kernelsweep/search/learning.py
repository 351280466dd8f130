"""From times at many shapes: a few configurations that cover them, and a chooser among those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kernelsweep.core.records import Config
from kernelsweep.results.chooser import (
    SHORTEST_US,
    Extent,
    Features,
    LearntChooser,
    Member,
    Tree,
    tree_features,
)
from kernelsweep.search.forecast import Forecast, as_matrix, least_relative_error

WORST_LOSS = 1.5  # the logarithm of a ratio of times; a shape that nothing serves counts so
# Gains in the mean that pay for another configuration, and for a larger model.
WORTH_A_MEMBER, WORTH_A_MODEL = 0.0001, 0.001
DEEPEST, SMALLEST_LEAF, FOLDS = 5, 4, 5


def cover(times: np.ndarray, most: int) -> list[int]:
    """Columns, each adding the most to those before it. Each row of `times` is a shape, with
    infinity where a configuration is not valid or was not tried."""
    times = times[np.isfinite(times).any(axis=1)]
    if not times.size:
        return []
    losses = np.log(times / times.min(axis=1, keepdims=True))
    losses = np.where(np.isfinite(losses), losses.clip(max=WORST_LOSS), 2 * WORST_LOSS)
    chosen, left = list[int](), np.full(len(times), 2 * WORST_LOSS)
    while len(chosen) < most:
        means = np.minimum(losses, left[:, None]).mean(axis=0)
        if left.mean() - means.min() < WORTH_A_MEMBER:
            break
        chosen.append(int(means.argmin()))
        left = np.minimum(left, losses[:, chosen[-1]])
    return chosen


@dataclass(frozen=True)
class Example:
    """One shape. The mappings are by the number of each configuration that ran there."""

    features: Features
    declared: Mapping[int, Features]
    times_us: Mapping[int, float]

    def loss(self, chooser: LearntChooser) -> float:
        chosen = self.times_us[chooser.order(self.features, self.declared)[0]]
        return min(float(np.log(chosen / min(self.times_us.values()))), WORST_LOSS)


def learn(
    extent: Extent,
    configs: Sequence[tuple[str, Config]],
    examples: Sequence[Example],
    forecasts: Mapping[str, Forecast] | None = None,
) -> LearntChooser:
    """Cross-validation decides how deep the tree grows, and whether members have no weights, those
    of their implementation's forecast, or their own."""
    shared = [forecasts, {}] if forecasts else [{}]
    weightings = [(0, False), *((at, True) for at in range(len(shared)))]
    forms = [(at, weighs, depth) for depth in range(DEEPEST + 1) for at, weighs in weightings]
    folds = min(FOLDS, len(examples))
    losses = np.zeros(len(forms))
    for fold in range(folds) if folds > 1 else ():
        known = [each for at, each in enumerate(examples) if at % folds != fold]
        fits = [_Fit(extent, configs, known, each) for each in shared]
        for at, chooser in enumerate(fits[n].chooser(weighs, depth) for n, weighs, depth in forms):
            losses[at] += sum(each.loss(chooser) for each in examples[fold::folds]) / len(examples)
    at, weighs, depth = forms[np.flatnonzero(losses <= losses.min() + WORTH_A_MODEL)[0]]
    return _Fit(extent, configs, examples, shared[at]).chooser(weighs, depth)


class _Fit:
    def __init__(
        self,
        extent: Extent,
        configs: Sequence[tuple[str, Config]],
        examples: Sequence[Example],
        forecasts: Mapping[str, Forecast],
    ) -> None:
        self._extent, self._configs = extent, configs
        numbers = range(len(configs))
        self._times = np.array([[e.times_us.get(at, np.nan) for at in numbers] for e in examples])
        splitting = [tree_features(each.features, each.declared) for each in examples]
        self._names = list(dict.fromkeys(name for each in splitting for name in each))
        self._values = as_matrix(splitting, self._names)
        self._weights, self._predicted = [], np.ones_like(self._times)
        for at in numbers:
            own = [each.features | each.declared.get(at, {}) for each in examples]
            names = [name for name, _ in extent.products]
            names += dict.fromkeys(n for each in examples for n in each.declared.get(at, ()))
            terms = as_matrix(own, names := list(dict.fromkeys(names)))
            if forecast := forecasts.get(configs[at][0]):
                weights = as_matrix([forecast.weights], names)[0]
            else:
                weights = least_relative_error(terms, self._times[:, at])
            self._weights.append({n: float(w) for n, w in zip(names, weights, strict=True) if w})
            if weights.any():
                self._predicted[:, at] = (terms @ weights).clip(min=SHORTEST_US)

    def chooser(self, weighs: bool, depth: int) -> LearntChooser:
        errors = np.log(self._times / (self._predicted if weighs else 1))
        # What slows all configurations alike does not bear on the choice.
        of_fastest = np.take_along_axis(errors, np.nanargmin(self._times, axis=1)[:, None], axis=1)
        errors, leaves = (errors - of_fastest).clip(-WORST_LOSS, WORST_LOSS), list[np.ndarray]()
        unknown = np.full(len(self._configs), WORST_LOSS)
        tree = self._grown(errors, np.arange(len(errors)), depth, unknown, leaves)
        weights = self._weights if weighs else [{}] * len(self._configs)
        members = [
            Member(*config, weights[at], [round(float(each[at]), 4) for each in leaves])
            for at, config in enumerate(self._configs)
        ]
        return LearntChooser(self._extent, tree, members)

    def _grown(
        self,
        errors: np.ndarray,
        rows: np.ndarray,
        depth: int,
        inherited: np.ndarray,
        leaves: list[np.ndarray],
    ) -> Tree:
        counts = np.isfinite(errors[rows]).sum(axis=0)
        means = np.where(counts, np.nansum(errors[rows], axis=0) / counts.clip(min=1), inherited)
        if not (depth and (split := _best_split(self._values[rows], errors[rows]))):
            leaves.append(means)
            return len(leaves) - 1
        column, threshold = split
        is_low = self._values[rows, column] <= threshold
        sides = (self._grown(errors, rows[s], depth - 1, means, leaves) for s in (is_low, ~is_low))
        return [self._names[column], threshold, *sides]


def _best_split(values: np.ndarray, errors: np.ndarray) -> tuple[int, float] | None:
    """The feature and the threshold that leave the least sum of squares."""
    order = np.argsort(values, axis=0, kind="stable")
    rising = np.take_along_axis(values, order, axis=0)
    sums, counts = (each[order].cumsum(0) for each in (np.nan_to_num(errors), np.isfinite(errors)))
    low = sums**2 / counts.clip(min=1)
    high = (sums[-1] - sums) ** 2 / (counts[-1] - counts).clip(min=1)
    gains = (low + high - low[-1]).sum(axis=2)[:-1]
    sizes = np.arange(1, len(values))[:, None]
    gains[(rising[:-1] == rising[1:]) | (np.minimum(sizes, sizes[::-1]) < SMALLEST_LEAF)] = 0
    if not gains.size or gains.max() < 1e-9:
        return None
    at, column = np.unravel_index(gains.argmax(), gains.shape)
    below, above = rising[at : at + 2, column]
    return int(column), float(np.sqrt(below * above) if below > 0 else (below + above) / 2)
