"""Columns that users derive from a trial's fields."""

import ast
import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import simpleeval

from kernelsweep.core.columns import OWN_COLUMNS
from kernelsweep.core.errors import describe
from kernelsweep.core.named_arguments import call, parameters, takes_everything
from kernelsweep.core.records import Row

RESERVED_NAMES = {*OWN_COLUMNS, "time", "energy", "source"}
NO_CLOCK_CHANGES = "kernelsweep never changes a GPU's clocks; leave out use_locked_clocks"
CONSTANTS = {"pi": math.pi}
FUNCTIONS = {
    **{name: getattr(math, name) for name in ("ceil", "exp", "floor", "log", "log2", "sqrt")},
    **{function.__name__: function for function in (abs, float, int, max, min, round)},
}
OPERATORS = simpleeval.DEFAULT_OPERATORS | {ast.Pow: pow}  # its own refuses n**2 above 4 million


@dataclass(frozen=True)
class Metric:
    name: str
    formula: str | Callable[..., Any]  # an expression, or a function that receives what it names
    higher_is_better: bool = False

    def __post_init__(self) -> None:
        if self.name in RESERVED_NAMES or self.name == "<lambda>":
            raise ValueError(f"a metric cannot be named {self.name}; give it a name of its own")
        if not callable(self.formula):
            try:
                ast.parse(str(self.formula).strip(), mode="eval")
            except SyntaxError as error:
                raise ValueError(f"the metric {self.name} is no expression: {error.msg}") from None

    @cached_property
    def required(self) -> list[str]:
        """The fields without which it has no value."""
        if callable(self.formula):
            return [name for name, required in parameters(self.formula).items() if required]
        nodes = ast.walk(ast.parse(self.formula.strip(), mode="eval"))
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        return sorted(names - FUNCTIONS.keys() - CONSTANTS.keys())

    def may_use(self, field: str) -> bool:
        if not callable(self.formula):
            return field in self.required
        by_key = takes_everything(self.formula) and field in self.formula.__code__.co_consts
        return by_key or field in parameters(self.formula)

    def compute(self, fields: Row) -> Any:
        if callable(self.formula):
            return call(self.formula, fields)
        evaluator = simpleeval.EvalWithCompoundTypes(OPERATORS, dict(FUNCTIONS), CONSTANTS | fields)
        return evaluator.eval(self.formula)


def changes_clocks(observer: Any) -> bool:
    """Kernel Tuner's `NVMLObserver` can."""
    return bool(getattr(observer, "nvml_kwargs", {}).get("use_locked_clocks"))


def apply_metrics(metrics: Iterable[Metric], fields: Mapping[str, Any]) -> Row:
    """Each may use those before it. One that lacks a field has no value, like a baseline's for a
    tuning parameter; one that raises says why in `metric_note`."""
    known = {name: value for name, value in fields.items() if value is not None}
    values: Row = {}
    notes = [known["metric_note"]] if "metric_note" in known else []
    for metric in metrics:
        if known.keys() >= set(metric.required):
            try:
                known[metric.name] = values[metric.name] = as_cell(metric.compute(known))
            except Exception as error:
                notes.append(f"{metric.name}: {describe(error)}")
    if notes:
        values["metric_note"] = "; ".join(dict.fromkeys("; ".join(notes).split("; ")))
    return values


def needed_for(columns: Collection[str], metrics: Sequence[Metric]) -> list[Metric]:
    """The metrics among these columns and all that they build on, in order of declaration."""
    needed: list[Metric] = []
    for metric in reversed(metrics):
        if metric.name in columns or any(later.may_use(metric.name) for later in needed):
            needed.insert(0, metric)
    return needed


def as_cell(value: Any) -> Any:
    """A number, a flag or text; anything else becomes JSON."""
    plain = _plain(value)
    if plain is None or isinstance(plain, int | float | str):
        return plain
    return json.dumps(plain, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return (
        value if isinstance(value, int | float | str | list | tuple | dict | None) else str(value)
    )
