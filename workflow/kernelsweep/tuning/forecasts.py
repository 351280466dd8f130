"""What the trials at other shapes say of the configurations that a shape has not run."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from kernelsweep.declaration.space import configurations
from kernelsweep.results.chooser import Extent, Features, declared_features
from kernelsweep.search.forecast import Forecast, Observed
from kernelsweep.tuning.shapes import Key, Shape, ShapeTuner

LARGEST_SPACE = 2000  # configurations; any further ones get no forecast


class Forecasts:
    def __init__(self, tuner: ShapeTuner) -> None:
        self._tuner, self._extent = tuner, Extent.of([])
        self.models: dict[str, Forecast] = {}
        self._of_trials: dict[tuple[str, Key], Features] = {}

    def learn(self, shapes: Sequence[Shape]) -> None:
        self._extent = Extent.of([each.problem.case.dimensions for each in shapes])
        trials = {name: list[Observed]() for name in self._tuner.implementations}
        for at, shape in enumerate(shapes):
            case = shape.problem.case
            terms = self._extent.terms(case.dimensions)
            for key, time in self._tuner.times(shape).items():
                if (case.label, key) not in self._of_trials:
                    self._of_trials[case.label, key] = self._declared(shape, key)
                if declared := self._of_trials[case.label, key]:
                    trials[key.implementation].append(Observed(at, terms | declared, time))
        self.models = {name: model for name in trials if (model := Forecast.fitted(trials[name]))}

    def at(self, shape: Shape, keys: Iterable[Key] | None = None) -> dict[Key, float]:
        """The times of what is allowed and has not run here, the fastest first: of these `keys`,
        or else of whole spaces."""
        tuner, terms = self._tuner, self._extent.terms(shape.problem.case.dimensions)
        allowed = (
            self._spaces(shape) if keys is None else (k for k in keys if tuner.allows(shape, k))
        )
        found = {
            key: self.models[key.implementation].time_us(terms | self._declared(shape, key))
            for key in allowed
            if key.implementation in self.models and not (key in shape.trials or key in tuner.wrong)
        }
        return dict(sorted(found.items(), key=lambda pair: pair[1]))

    def _spaces(self, shape: Shape) -> Iterator[Key]:
        values = self._tuner.executor.values(shape.problem, {})
        for name in self.models:
            allowed = configurations(self._tuner.implementations[name], values)
            yield from (Key.of(name, each) for each in islice(allowed, LARGEST_SPACE))

    def _declared(self, shape: Shape, key: Key) -> Features:
        given = self._tuner.implementations[key.implementation], key.config
        return declared_features(*given, shape.problem.case.dimensions, self._tuner.executor.device)
