"""A Gaussian process that predicts how good each configuration of a space is.

Two configurations are alike as far as their parameters agree. How much each parameter counts is
learnt from the trials, and so is how much the trials at other sizes say about this one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelsweep.search.ledger import Space, are_numbers

FIT_STEPS, FIRST_STRIDE = 12, 0.25
MOST_CATEGORIES = 64  # beyond this, a number is known only by its place among the others

# What is expected before any trial. The logarithm of each weight has a standard normal prior.
USUAL_DISTANCE = 2.0  # between configurations that differ in every parameter
USUAL_DISTANCE_OF_SIZES = 0.3
USUAL_NOISE = 0.02


class Evidence(NamedTuple):
    """A row for each trial."""

    positions: np.ndarray
    sizes: np.ndarray  # 0 for the size being searched
    scores: np.ndarray  # a column for each objective, standardised; higher is better


class Aspect(NamedTuple):
    """One respect in which two configurations can differ."""

    coordinates: np.ndarray  # a row for each level
    levels: np.ndarray  # of each configuration
    share: float

    def of(self, positions: np.ndarray) -> np.ndarray:
        return self.coordinates[self.levels[positions]].astype(np.float32)


def _aspects(space: Space) -> Iterator[Aspect]:
    logarithms = []
    for levels, values in zip(space.levels.T, space.values.values(), strict=True):
        count = len(values)
        if count < 2:
            continue
        ordered = count > 2 and are_numbers(values)
        positive = are_numbers(values) and 0 < values[0] < values[-1] < np.inf
        places = np.log2(np.array(values, float)) if positive else np.arange(count)
        if not ordered or count <= MOST_CATEGORIES:
            yield Aspect(np.eye(count) / 2**0.5, levels, min(1, 4 / count) if ordered else 1)
        if ordered:
            yield Aspect(_unit_column(places), levels, 2)
        if ordered and (power_of_two := places % 1 == 0).any() and not power_of_two.all():
            yield Aspect(power_of_two[:, None], levels, 0.5)
        if positive:
            logarithms.append(places[levels])
    if len(logarithms) > 1:  # threads and work a block are products of parameters
        yield Aspect(_unit_column(np.sum(logarithms, axis=0)), np.arange(len(space)), 2)


def _unit_column(values: np.ndarray) -> np.ndarray:
    return values[:, None] / (np.ptp(values) or 1)


class Surrogate:
    def __init__(self, space: Space) -> None:
        self.aspects = list(_aspects(space))
        varied = sum(len(values) > 1 for values in space.values.values())
        shares = [USUAL_DISTANCE / varied * aspect.share for aspect in self.aspects]
        self._prior = np.log([*shares, USUAL_DISTANCE_OF_SIZES, USUAL_NOISE])
        self.log_weights = self._prior.copy()

    def fit(self, evidence: Evidence) -> np.ndarray:
        """Climb the posterior of the weights, by the gradient's signs alone (Rprop).
        Returns the inverse of the trials' covariance."""
        positions, sizes, scores = evidence
        count = len(positions)
        own = [aspect.of(positions) for aspect in self.aspects]
        apart = [*(_distances(each, each) for each in own), sizes[:, None] != sizes]
        distances = np.array(apart, np.float32).reshape(len(apart), -1)

        def covariances() -> tuple[np.ndarray, np.ndarray]:
            weights = np.exp(self.log_weights).astype(np.float32)
            alike = _likeness(weights[:-1] @ distances).reshape(count, count)
            return alike, np.linalg.inv(alike + weights[-1] * np.eye(count))

        strides, previous = np.full(len(self._prior), FIRST_STRIDE), np.zeros(len(self._prior))
        for _ in range(FIT_STEPS):
            alike, inverse = covariances()
            pull = inverse @ scores
            excess = pull @ pull.T / (_signal(inverse, scores) * scores.shape[1]) - inverse
            slopes = distances @ (excess * -(alike**2)).ravel().astype(np.float32)
            gradient = np.append(slopes, excess.trace()) * np.exp(self.log_weights) / 2
            direction = np.sign(gradient - (self.log_weights - self._prior))
            strides *= np.where(direction * previous < 0, 0.5, 1.1)
            self.log_weights += strides * direction
            previous = direction
        return covariances()[1]


class Belief:
    """The expected scores of the candidates, and how unsure they are."""

    def __init__(self, model: Surrogate, evidence: Evidence, candidates: np.ndarray) -> None:
        inverse = model.fit(evidence)
        *weights, of_sizes, self._noise = np.exp(model.log_weights).tolist()

        def placed(positions: np.ndarray) -> np.ndarray:
            pairs = zip(model.aspects, weights, strict=True)
            return np.hstack([aspect.of(positions) * weight**0.5 for aspect, weight in pairs])

        self._points = placed(candidates)
        distances = _distances(self._points, placed(evidence.positions))
        self._alike = _likeness(distances + of_sizes * (evidence.sizes > 0))
        self._solved, self._signal = self._alike @ inverse, _signal(inverse, evidence.scores)
        self._unexplained = 1 - np.einsum("ij,ij->i", self._solved, self._alike)
        self._foreseen: list[np.ndarray] = []
        self.mean = self._solved @ evidence.scores

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self._signal * np.maximum(self._unexplained, 0))

    def foresee(self, candidate: int) -> None:
        """This one will be tried, which leaves less to learn from those that are like it."""
        shared = _likeness(_distances(self._points, self._points[[candidate]]))[:, 0]
        shared -= self._solved @ self._alike[candidate]
        for earlier in self._foreseen:
            shared -= earlier * earlier[candidate]
        shared /= np.sqrt(max(self._unexplained[candidate], 0) + self._noise)
        self._foreseen.append(shared)
        self._unexplained -= shared**2


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Squared, between each row of the first and each row of the second."""
    lengths = (first * first).sum(axis=1)[:, None] + (second * second).sum(axis=1)
    return np.maximum(lengths - 2 * first @ second.T, 0)


def _likeness(distances: np.ndarray) -> np.ndarray:
    """The rational quadratic kernel: one parameter's effect carries far across the space."""
    return 1 / (1 + distances.astype(float))


def _signal(inverse: np.ndarray, scores: np.ndarray) -> float:
    return max(float((inverse @ scores * scores).mean()), 1e-6)
