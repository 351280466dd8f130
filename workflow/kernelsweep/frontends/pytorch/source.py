"""How the executor comes by a problem's operation, and what it does differently for one."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kernelsweep.bench.task import Layout, OperationSource
from kernelsweep.config.problems import ProblemFiles
from kernelsweep.core.files import read_text
from kernelsweep.core.reads import RECORDER
from kernelsweep.core.records import Config, Row
from kernelsweep.declaration.contenders import Baseline, Contender
from kernelsweep.declaration.operation import Case, Operation
from kernelsweep.frontends.pytorch.operation import outline

REGISTERS_OPERATORS = re.compile(r"TORCH_LIBRARY|torch\.library")  # once a process


def operation_of(files: ProblemFiles) -> Operation:
    return Judged(files).load()


@dataclass
class Judged(OperationSource):
    files: ProblemFiles
    in_worker = False

    def load(self) -> Operation:
        if not self.in_worker:
            return self._outline
        from kernelsweep.frontends.pytorch.in_worker import judging

        return judging(self.files).operation

    def facts(self, case: Case) -> Row:
        from kernelsweep.frontends.pytorch.in_worker import judging

        survey = judging(self.files).survey(dict(case.dimensions))
        told = "tolerances", "is_constant", "unit", "words"
        return {name: getattr(survey, name) for name in told}

    def tolerances(self, contender: Contender, values: Mapping[str, Any], layout: Layout) -> Row:
        least = contender.limit if isinstance(contender.limit, float) else 0.0
        own = {name: max(each, least) for name, each in layout.facts["tolerances"].items()}
        return {each.name: own.get(each.name, 0.0) for each in layout.buffers}

    def process_of(self, contender: Contender, config: Config) -> str | None:
        if isinstance(contender, Baseline):
            return None
        is_alone = REGISTERS_OPERATORS.search(self._text(contender))
        return f"{self.files.name} {contender.name} {config if is_alone else ''}"

    def builder_of(self, contender: Contender, config: Config) -> tuple[Any, ...] | None:
        builds = not isinstance(contender, Baseline) and "load_inline" in self._text(contender)
        return (_build, self.files, contender.name, config) if builds else None

    def review(self, *arguments: Any) -> Any:
        from kernelsweep.frontends.pytorch.review import review

        return review(*arguments)

    def command(self, case: Case, seed: int, contender: str, config: Config) -> str | None:
        if contender not in self.files.candidates:
            return None
        paths = map(os.path.relpath, (self.files.problem, self.files.candidates[contender]))
        options = [f"--set={name}={value!r}" for name, value in self.files.constants.items()]
        options += [f"--tune={name}={value!r}" for name, value in config.items()]
        return shlex.join(["kernelsweep", "judge", *paths, *options])

    @cached_property
    def _outline(self) -> Operation:
        operation = outline(self.files)
        operation.source = self
        return operation

    def _text(self, contender: Contender) -> str:
        with RECORDER.paused():
            return read_text(Path(self.files.candidates[contender.name]))

    def __getstate__(self) -> dict[str, Any]:
        return {"files": self.files, "in_worker": True}


def _build(_: object, files: ProblemFiles, name: str, config: Config) -> None:
    """Loading a candidate builds its extensions."""
    from kernelsweep.frontends.pytorch.candidates import Candidates

    Candidates(files).load(name, config)
