"""What the trials at other shapes say of the configurations that a shape has not run."""

from collections.abc import Sequence
from itertools import islice

from kernelsweep.declaration.space import configurations
from kernelsweep.results.chooser import Features, declared_features
from kernelsweep.search.forecast import Forecast, Observed
from kernelsweep.tuning.shapes import Key, Shape, ShapeTuner

LARGEST_SPACE = 2000  # configurations; any further ones get no forecast


class Forecasts:
    def __init__(self, tuner: ShapeTuner) -> None:
        self._tuner = tuner
        self._models: dict[str, Forecast] = {}
        self._features: dict[tuple[str, Key], Features] = {}
        self._spaces: dict[tuple[str, str], list[Key]] = {}

    @property
    def implementations(self) -> set[str]:
        return set(self._models)

    def learn(self, shapes: Sequence[Shape]) -> None:
        times = [(shape, self._tuner.times(shape)) for shape in shapes]
        self._models = {}
        for name in (name for name, each in self._tuner.implementations.items() if each.features):
            trials = [
                Observed(key, self._of(shape, key), time)
                for shape, own in times
                for key, time in own.items()
                if key.implementation == name
            ]
            if model := Forecast.fitted(trials):
                self._models[name] = model

    def at(self, shape: Shape) -> dict[Key, float]:
        """The times of what is allowed and has not run here, the fastest first."""
        found = {
            key: model.time_us(key, self._of(shape, key))
            for name, model in self._models.items()
            for key in self._space(shape, name)
            if key not in shape.trials and key not in self._tuner.wrong
        }
        return dict(sorted(found.items(), key=lambda pair: pair[1]))

    def _space(self, shape: Shape, name: str) -> list[Key]:
        if (place := (shape.problem.case.label, name)) not in self._spaces:
            values = self._tuner.executor.values(shape.problem, {})
            allowed = configurations(self._tuner.implementations[name], values)
            self._spaces[place] = [Key.of(name, each) for each in islice(allowed, LARGEST_SPACE)]
        return self._spaces[place]

    def _of(self, shape: Shape, key: Key) -> Features:
        case = shape.problem.case
        if (case.label, key) not in self._features:
            given = self._tuner.implementations[key.implementation], key.config, case.dimensions
            own = declared_features(*given, self._tuner.executor.device)
            self._features[case.label, key] = {"1": 1.0, **own}
        return self._features[case.label, key]
