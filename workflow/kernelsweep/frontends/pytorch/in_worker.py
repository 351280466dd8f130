"""The whole operation of a problem, as a worker has it. Its arrays come from another process."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from types import ModuleType
from typing import Any

import numpy as np
import torch

from kernelsweep.bench.worker import ask_reference
from kernelsweep.config.problems import ProblemFiles
from kernelsweep.core.dtypes import as_bits
from kernelsweep.core.errors import WrongResult
from kernelsweep.core.files import checksum
from kernelsweep.declaration.operation import Arrays, Generator, OneOf, Operation
from kernelsweep.frontends.pytorch import model
from kernelsweep.frontends.pytorch.candidates import Candidates, bound
from kernelsweep.frontends.pytorch.forms import Function
from kernelsweep.frontends.pytorch.operation import COMPILED, case_in, outline
from kernelsweep.frontends.pytorch.survey import Survey

CLOSE = 10  # times the tolerance: so near an answer, the task's own check is asked only once
Values = Mapping[str, Any]


class Judging:
    def __init__(self, files: ProblemFiles) -> None:
        self._files, self._outline = files, outline(files)
        self._surveys: dict[str, Survey] = {}
        self._accepted: set[object] = set()
        self._refusal = ""

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self._files)

    def survey(self, values: Values) -> Survey:
        if (key := repr(case_in(self._outline, values))) not in self._surveys:
            self._surveys[key] = self._ask(values, "survey")
        return self._surveys[key]

    @cached_property
    def operation(self) -> Operation:
        op = outline(self._files)
        first = self.survey(op.named_cases()[next(iter(op.sizes))].dimensions)
        op.inputs(self._inputs)
        op.reference(**{name: dtype for name, (_, dtype) in first.outputs.items()})(self._answers)
        op.domains = dict(first.domains)
        op.limit = lambda **values: self.survey(values).tolerances
        op.bytes = lambda **values: self.survey(values).bytes
        op.flops = (lambda **values: self.survey(values).flops or 0) if first.flops else None
        if first.has_check or first.noise:
            op.verify(self.check_implementation if first.has_check else self.is_only_rounding)
        for name, each in op.implementations.items():
            each.function = partial(self._candidate, name)
        for name, baseline in op.baselines.items():
            baseline.function = partial(self._baseline, name)
        return op

    def _ask(self, values: Values, method: str, *arguments: Any) -> Any:
        case = case_in(self._outline, values)
        return ask_reference(model.serve, self._files, case, method, *arguments)

    def _inputs(self, rng: Generator, **values: Any) -> Arrays:
        return self._ask(values, "inputs", int(rng.integers(2**31)))

    def _answers(self, xp: ModuleType, **values: Any) -> Arrays:
        answers = self._ask(values, "answers", _on_host(values, xp))
        return {name: OneOf(*options) for name, options in answers.items()}

    def is_only_rounding(self, xp: ModuleType, expected: Arrays, **values: Any) -> bool:
        survey = self.survey(values)
        return all(
            xp.abs(values[name] - answer).max() <= survey.noise[name]
            if name in survey.noise
            else _is_close(xp, values[name], answer, survey.tolerances.get(name, 0))
            for name, answer in expected.items()
        )

    def check_implementation(self, xp: ModuleType, expected: Arrays, **values: Any) -> bool:
        """The task decides. It is spared what it has seen, or what is nearly the answer."""
        tolerances, case = self.survey(values).tolerances, repr(case_in(self._outline, values))
        near = (
            _is_close(xp, values[n], a, CLOSE * tolerances.get(n, 0)) for n, a in expected.items()
        )
        if case in self._accepted and all(near):
            return True
        arrays = _on_host(values, xp)
        seen = tuple(checksum(each.reshape(-1).view(np.uint8)) for each in arrays.values())
        if seen not in self._accepted:
            outputs = {name: arrays.pop(name) for name in expected}
            if refusal := self._ask(values, "refusal", arrays, outputs):
                raise WrongResult(refusal[:1000])
            self._accepted |= {seen, case}
        return True

    def _candidate(self, name: str, torch: ModuleType, **values: Any) -> Function:
        config = {key: values[key] for key in self._outline.implementations[name].tune}
        function = self.candidates.load(name, config, lambda: self._ask(values, "parameters"))
        return self.candidates.set_up(name, function, self.survey(values), values)

    def _baseline(self, name: str, torch: ModuleType, **values: Any) -> Function:
        survey = self.survey(values)
        function = self._compiled(survey.draws is not None) if name == COMPILED else self._model
        return bound(function, survey, values)

    @cached_property
    def _model(self) -> Function:
        return self.candidates.form.model()

    @cache  # noqa: B019
    def _compiled(self, draws: bool) -> Function:
        torch.compiler.reset()  # an earlier problem's would count against its limit
        return torch.compile(self._model, dynamic=False, options={"fallback_random": draws})


def _on_host(values: Values, xp: ModuleType) -> Arrays:
    to_host = getattr(xp, "asnumpy", np.asarray)
    return {
        n: to_host(as_bits(a)).view(a.dtype)
        for n, a in values.items()
        if isinstance(a, np.ndarray | xp.ndarray)
    }


def _is_close(xp: ModuleType, got: Any, answer: Any, tolerance: float) -> bool:
    if not tolerance:
        return bool((got == answer).all())
    sizes = xp.abs(answer)
    return bool((xp.abs(got - answer) <= tolerance * (sizes + xp.sqrt((sizes**2).mean()))).all())


_judging: dict[str, Judging] = {}


def judging(files: ProblemFiles) -> Judging:
    """One at a time, as a model may be large."""
    if repr(files) not in _judging:
        _judging.clear()
        _judging[repr(files)] = Judging(files)
    return _judging[repr(files)]
