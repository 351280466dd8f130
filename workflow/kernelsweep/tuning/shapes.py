"""Tune one shape after another, briefly: each starts from what won at the nearest ones."""

import json
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.shortcuts import fresh_seed
from kernelsweep.bench.task import Problem
from kernelsweep.core.errors import TrialError
from kernelsweep.core.records import FAULTY, Config, Row, Status, Trial, config_text
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.results.faults import sticks
from kernelsweep.results.winners import CALLABLE_HANDICAP, Winner, size_distance
from kernelsweep.search.auto import Experience
from kernelsweep.search.ledger import Search
from kernelsweep.search.objectives import TIME, Goal
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.outcomes import Outcome
from kernelsweep.tuning.sweep import Sweeper
from kernelsweep.tuning.turns import Turns

BRIEF_BUDGET = 12  # configurations of one implementation at one shape
NEIGHBOURS, FINALISTS = 6, 3
WITHIN_REACH = 2.0  # times the best at a shape; a slower implementation is not swept there


class Key(NamedTuple):
    implementation: str
    text: str

    @classmethod
    def of(cls, implementation: str, config: Config) -> "Key":
        return cls(implementation, config_text(config))

    @property
    def config(self) -> Config:
        return dict(json.loads(self.text))


@dataclass
class Shape:
    problem: Problem
    trials: dict[Key, Trial] = field(default_factory=dict)

    def of(self, implementation: str) -> list[Trial]:
        return [t for key, t in self.trials.items() if key.implementation == implementation]


class ShapeTuner:
    def __init__(
        self,
        executor: Executor,
        implementations: Iterable[Implementation],
        winners: Sequence[Winner],
        wrong: Iterable[Key],
        journal: Journal,
        on_trial: Callable[[], object] = lambda: None,
    ) -> None:
        """`winners` are those of other runs, and what is `wrong` takes no part."""
        self.executor, self._journal, self._on_trial = executor, journal, on_trial
        self.implementations = {
            each.name: each for each in implementations if executor.device.supports(each.arch)
        }
        self._winners, self._swept = winners, list[Shape]()
        self._assessment = Assessment(Goal((TIME,), [], []), executor)
        self.wrong, self.faults = set(wrong), list[Outcome]()

    def obstacle(self, problem: Problem) -> Trial | None:
        """Why nothing can run at this shape."""
        try:
            self.executor.layout(problem, {})
        except TrialError as fault:
            return fault.as_trial({})
        return None

    def times(self, shape: Shape) -> dict[Key, float]:
        """Of what is right, the fastest first."""
        right = {
            key: trial.time_us * self.handicap(key)
            for key, trial in shape.trials.items()
            if trial.time_us and key not in self.wrong
        }
        return dict(sorted(right.items(), key=lambda pair: pair[1]))

    def handicap(self, key: Key) -> float:
        return CALLABLE_HANDICAP if self.implementations[key.implementation].is_callable else 1.0

    def entry(self, key: Key) -> Entry:
        return Entry(self.implementations[key.implementation], key.config)

    def allows(self, shape: Shape, key: Key) -> bool:
        own = self.implementations.get(key.implementation)
        return bool(own and own.offers(key.config, self.executor.values(shape.problem, {})))

    def time(self, shape: Shape, keys: Iterable[Key]) -> None:
        due = [k for k in dict.fromkeys(keys) if k not in shape.trials and k not in self.wrong]
        due = [key for key in due if self.allows(shape, key)]
        self.executor.compile_ahead(shape.problem, map(self.entry, due))
        for key in due:
            sweeper = self._sweeper(shape, key.implementation)
            sweeper.best_us = min(self.times(shape).values(), default=None)
            self.note(shape, key, sweeper.trial(key.config))

    def sweep(
        self, shape: Shape, budget: int, without: Container[str] = (), reach: float = WITHIN_REACH
    ) -> None:
        """Each implementation first gets one trial, which shows whether it has a chance."""
        names = (name for name in self.implementations if name not in without)
        sweepers = {name: self._sweeper(shape, name) for name in names}
        for name in {key.implementation for key in self.wrong} & sweepers.keys():
            space = sweepers[name].space
            right = [each for each in space.configs if Key.of(name, each) not in self.wrong]
            sweepers[name].space = replace(space, configs=right)
        starts = {name: self._experience(shape, name) for name in sweepers}
        for name, sweeper in sweepers.items():
            if (space := sweeper.space).configs and not shape.of(name):
                first = next(iter(starts[name].winners), space.configs[0])
                self.time(shape, [Key.of(name, space.configs[space.nearest(first)])])
        for name, sweeper in sweepers.items():
            times = self.times(shape)
            own = [time for key, time in times.items() if key.implementation == name]
            if sweeper.space.configs and (not own or own[0] <= reach * min(times.values())):
                sweeper.best_us = min(times.values(), default=None)
                how = Search(budget=budget, seed=shape.problem.seed + len(self._swept))
                for trial in sweeper.search(how, experience=starts[name]):
                    self.note(shape, Key.of(name, trial.config), trial)
        self._swept.append(shape)

    def in_turns(self, shape: Shape, keys: Sequence[Key]) -> dict[Key, float]:
        """Times that the luck of a sweep has not biased, of those that stay right."""

        if not keys:
            return {}

        def measure() -> list[Row]:
            entries = list(map(self.entry, keys))
            turns = Turns(self.executor, shape.problem, entries, fresh_seed())
            return [trial.to_row() for trial in turns.run()]

        rows = self._journal.remember(f"{shape.problem.case.label} {list(keys)}", measure)
        trials = dict(zip(keys, map(Trial.from_row, rows), strict=True))
        for key, trial in trials.items():
            if not trial.ok:
                self.note(shape, key, trial)
        return self.times(Shape(shape.problem, trials))

    def note(self, shape: Shape, key: Key, trial: Trial) -> None:
        earlier, shape.trials[key] = shape.trials.get(key), trial
        self._on_trial()
        if trial.status in FAULTY and (not earlier or earlier.status == Status.OK):
            place = shape.problem.operation.name, shape.problem.case.label, key.implementation
            self.faults.append(Outcome(*place, trial))
        if sticks(trial.status, trial.message):
            self.wrong.add(key)

    def _sweeper(self, shape: Shape, name: str) -> Sweeper:
        return Sweeper(self._assessment, shape.problem, self.implementations[name], self._journal)

    def _experience(self, shape: Shape, name: str) -> Experience:
        here = shape.problem.case.dimensions
        near = sorted(self._swept, key=lambda s: size_distance(s.problem.case.dimensions, here))
        known = [(w.dimensions, w.config) for w in self._winners if w.implementation == name]
        for other in near[:NEIGHBOURS]:
            leaders = [key.config for key in self.times(other) if key.implementation == name]
            known += [(dict(other.problem.case.dimensions), each) for each in leaders[:1]]
        known.sort(key=lambda pair: size_distance(pair[0], here))
        winners = [config for _, config in known if Key.of(name, config) not in self.wrong]
        return Experience(winners, [other.of(name) for other in near[:NEIGHBOURS]])
