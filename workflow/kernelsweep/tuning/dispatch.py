"""Learn which configuration suits which shape, and judge that on shapes it has not seen."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernelsweep.bench.task import Problem, source_for
from kernelsweep.core.device import Device
from kernelsweep.core.records import Row, assignments
from kernelsweep.declaration.catalogue import located
from kernelsweep.declaration.operation import Case, Dimensions, Operation
from kernelsweep.declaration.ranges import draw
from kernelsweep.results.chooser import Extent, LearntChooser, declared_features
from kernelsweep.search.learning import Example, cover, learn
from kernelsweep.tuning.checks import Checks, first_fault
from kernelsweep.tuning.forecasts import Forecasts
from kernelsweep.tuning.outcomes import CheckOutcome
from kernelsweep.tuning.shapes import BRIEF_BUDGET, FINALISTS, Key, Shape, ShapeTuner

HELD_OUT = 4  # one shape in so many
# Drawn shapes that are swept, without a forecast and with one. The others time only what is likely.
SCOUTS, SCOUTS_WITH_FORECAST = 48, 16
MOST_CONTENDERS, MOST_MEMBERS = 56, 40
# An implementation that has run at so many drawn shapes and never come so close is swept no more.
TRYOUTS, CLOSE = 12, 1.1
LIKELIEST = 8  # configurations that a shape runs for their forecasts alone
HOPELESS = 1.3  # times the best at a shape; a contender with a worse forecast is not run there
# Forecasts are learnt again once the shapes have grown by this number, and by this factor.
FRESH_FOR, GROWTH = 4, 1.1
DRAWS_FOR_A_SHAPE = 20  # small ranges repeat themselves


def problems_for(
    operation: Operation, workload: Sequence[Dimensions], count: int, seed: int, device: Device
) -> list[Problem]:
    """The workload, or else shapes from the ranges. The order is random."""
    rng, source = np.random.default_rng(seed), source_for(operation)
    shapes = {assignments(workload[at]): workload[at] for at in rng.permutation(len(workload))}
    usual, known = operation.cases("default", device.kind)[0], operation.declared_dimensions()
    for _ in range(0 if workload else DRAWS_FOR_A_SHAPE * count):
        if len(shapes) < count:
            with located(operation.folder.parent):
                drawn = draw(operation.ranges, known, rng, device)
            shapes[assignments(drawn)] = {**usual.dimensions, **drawn}
    return [Problem(source, Case(label, shape), seed) for label, shape in shapes.items()]


def outclassed(shapes: Iterable[Mapping[Key, float]]) -> set[str]:
    """The implementations that have had their chance, going by the times at these shapes."""
    ratios = defaultdict[str, list[float]](list)
    for times in shapes:
        for name in {key.implementation for key in times}:
            own = min(time for key, time in times.items() if key.implementation == name)
            ratios[name].append(own / min(times.values()))
    return {name for name, own in ratios.items() if len(own) >= TRYOUTS and min(own) > CLOSE}


@dataclass(frozen=True)
class Dispatched:
    choosers: list[Row]  # the verified configurations
    shapes: list[Row]
    checks: list[CheckOutcome]


class Dispatch:
    """Each shape of a workload is also tuned for itself."""

    def __init__(self, tuner: ShapeTuner, checks: Checks, budget: int, is_workload: bool) -> None:
        self._tuner, self._checks, self._device = tuner, checks, tuner.executor.device
        self._budget, self._is_workload = budget, is_workload
        self._forecasts = Forecasts(tuner)
        self._verified: set[Key] = set()
        self._checked: list[CheckOutcome] = []

    def run(self, problems: Sequence[Problem]) -> Dispatched:
        tuner, rows = self._tuner, dict[str, Row]()
        shapes = list(map(Shape, problems))
        held_out = shapes[HELD_OUT - 1 :: HELD_OUT]
        training = [each for at, each in enumerate(shapes) if (at + 1) % HELD_OUT]
        contenders = self._explored([each for each in training if self._can_run(each)])
        for shape in filter(self._can_run, held_out):
            tuner.time(shape, [*contenders, *list(self._forecasts.at(shape))[:LIKELIEST]])
            tuner.sweep(shape, self._budget, reach=math.inf)
        wrong = None
        while wrong != tuner.wrong:  # each new fault takes its configuration out of everything
            wrong, chooser = set(tuner.wrong), self._learnt(training, contenders)
            for shape in shapes:
                is_held_out = any(shape is each for each in held_out)
                if not is_held_out and self._can_run(shape):
                    tuner.time(shape, self._picks(shape, chooser)[:1])
                rows[shape.problem.case.label] = self._judged(shape, chooser, is_held_out)
        members = chooser.to_rows() if chooser else []
        listed = {Key(row["implementation"], row["config"]) for row in members}
        others = sorted(self._verified - tuner.wrong - listed)
        members += [{"implementation": key.implementation, "config": key.text} for key in others]
        return Dispatched(members, list(rows.values()), self._checked)

    def _explored(self, shapes: Sequence[Shape]) -> list[Key]:
        """Finds the contenders, and times each wherever it has a chance."""
        tuner, forecasts, budget = self._tuner, self._forecasts, min(BRIEF_BUDGET, self._budget)
        stale_at = 0.0
        for at, shape in enumerate(shapes):
            if at >= stale_at:
                forecasts.learn(shapes)
                stale_at = max(at + FRESH_FOR, GROWTH * at)
            tuner.time(shape, list(forecasts.at(shape))[:LIKELIEST])
            if self._is_workload:
                tuner.sweep(shape, budget)
            elif at < SCOUTS:
                known = set(forecasts.models) if at >= SCOUTS_WITH_FORECAST else set()
                tuner.sweep(shape, budget, known | outclassed(map(tuner.times, shapes)))
        contenders = self._cover(shapes, self._all_in(shapes), MOST_CONTENDERS)
        forecasts.learn(shapes)
        for shape in shapes[::-1]:
            worst = HOPELESS * min(tuner.times(shape).values(), default=math.inf)
            foreseen = forecasts.at(shape, contenders)
            tuner.time(shape, [key for key in contenders if foreseen.get(key, 0) <= worst])
            if not tuner.times(shape):  # such as one that only a rare configuration allows
                tuner.sweep(shape, budget)
                contenders += list(tuner.times(shape))[:1]
        forecasts.learn(shapes)
        return contenders

    def _can_run(self, shape: Shape) -> bool:
        return not self._tuner.obstacle(shape.problem)

    def _picks(self, shape: Shape, chooser: LearntChooser | None) -> list[Key]:
        given = shape.problem.case.dimensions, self._device, self._tuner.implementations
        ranking = chooser.ranking(*given) if chooser else []
        return [Key.of(each.implementation, each.config) for each in ranking]

    def _all_in(self, shapes: Sequence[Shape]) -> list[Key]:
        return list(dict.fromkeys(key for each in shapes for key in self._tuner.times(each)))

    def _cover(self, shapes: Sequence[Shape], keys: Sequence[Key], most: int) -> list[Key]:
        known = list(map(self._tuner.times, shapes))
        times = np.array([[own.get(key, math.inf) for key in keys] for own in known])
        return [keys[at] for at in cover(times.reshape(len(shapes), len(keys)), most)]

    def _learnt(self, shapes: Sequence[Shape], contenders: Sequence[Key]) -> LearntChooser | None:
        tuner = self._tuner
        while True:
            keys = self._cover(shapes, contenders, MOST_MEMBERS)
            if all(self._passes(key, self._best_shape_for(key, shapes)) for key in keys):
                break
        served = [each for each in shapes if tuner.times(each).keys() & set(keys)]
        if not served:
            return None
        extent = Extent.of([each.problem.case.dimensions for each in served])
        examples = [self._example(each, extent, keys) for each in served]
        configs = [(key.implementation, key.config) for key in keys]
        return learn(extent, configs, examples, self._forecasts.models)

    def _example(self, shape: Shape, extent: Extent, keys: Sequence[Key]) -> Example:
        dimensions = shape.problem.case.dimensions
        times = self._forecasts.at(shape, keys) | self._tuner.times(shape)
        ran = {at: key for at, key in enumerate(keys) if key in times}
        implementations = self._tuner.implementations
        declared = {
            at: declared_features(
                implementations[k.implementation], k.config, dimensions, self._device
            )
            for at, k in ran.items()
        }
        return Example(extent.features(dimensions), declared, {at: times[ran[at]] for at in ran})

    def _best_shape_for(self, key: Key, shapes: Sequence[Shape]) -> Shape:
        def loss(shape: Shape) -> float:
            times = self._tuner.times(shape)
            return times[key] / min(times.values()) if key in times else math.inf

        return min(shapes, key=loss)

    def _passes(self, key: Key, shape: Shape) -> bool:
        """All that a winner goes through, once."""
        if key not in self._verified:
            entry = self._tuner.entry(key)
            self._checked += (checks := list(self._checks.run(entry, shape.problem)))
            trial = first_fault(checks) or self._checks.examine(entry, shape.problem)
            if trial.ok:
                self._verified.add(key)
            else:
                self._tuner.note(shape, key, replace(trial, config=key.config))
                self._tuner.wrong.add(key)
        return key not in self._tuner.wrong

    def _judged(self, shape: Shape, chooser: LearntChooser | None, is_held_out: bool) -> Row:
        tuner, case = self._tuner, shape.problem.case
        row: Row = {
            "size": case.label,
            "dimensions": json.dumps(dict(case.dimensions), default=str),
            "held_out": is_held_out,
            "in_workload": self._is_workload,
        }
        times = tuner.times(shape)
        chosen = next((key for key in self._picks(shape, chooser) if key in times), None)
        finalists = list(dict.fromkeys(filter(None, [chosen, *list(times)[:FINALISTS]])))
        if len(finalists) > 1 and (is_held_out or self._is_workload):
            times = tuner.in_turns(shape, finalists)
        if not times:
            failed = [tuner.obstacle(shape.problem), *shape.trials.values()]
            said = next((each.message for each in failed if each and each.message), "")
            return row | {"message": said or "no configuration is right and valid here"}
        best = min(times, key=times.__getitem__)
        if self._is_workload:
            self._passes(best, shape)
        row |= _columns("best_", best, times[best] / tuner.handicap(best))
        if chosen in times:
            row |= _columns("", chosen, times[chosen] / tuner.handicap(chosen))
            row["fraction_of_best"] = times[best] / times[chosen]
        return row


def _columns(prefix: str, key: Key, time_us: float) -> Row:
    cells = {"implementation": key.implementation, "config": key.text, "time_us": time_us}
    return {prefix + name: value for name, value in cells.items()}
