"""PyTorch problems and their candidates, as files. Nothing of them is run here."""

import ast
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import distinct_names, paths_matching, read_text

PROBLEM = re.compile(r"^(def (get_inputs|generate_input)\b|(get_inputs|generate_input) *=)", re.M)
CANDIDATE = re.compile(r"^(class ModelNew\b|def custom_kernel\b|(ModelNew|custom_kernel) *=)", re.M)
TASK_REFERENCE, TASK = "reference", "task.yml"
BENCH_SAMPLE = re.compile(r"level_?(\d+)_problem_(\d+)_")  # as KernelBench names its samples


@dataclass(frozen=True)
class ProblemFiles:
    name: str
    problem: str  # an absolute path, as are the candidates'
    candidates: dict[str, str]
    constants: dict[str, Any] = field(default_factory=dict)
    tune: dict[str, list[Any]] = field(default_factory=dict)

    @property
    def task(self) -> Path | None:
        """The list of cases, in GPU MODE's form."""
        path = Path(self.problem).with_name(TASK)
        return path if Path(self.problem).stem == TASK_REFERENCE and path.is_file() else None


def problem_with(problem: Path, candidates: Iterable[Path], name: str = "") -> ProblemFiles:
    paths = [problem, *dict.fromkeys(candidates)]
    for path in (path for path in paths if not path.is_file()):
        beside = map(str, path.parent.glob("*.py"))
        raise InputError(
            f"{path} is a folder" if path.is_dir() else unknown_name("file", str(path), beside)
        )
    problem, *others = (path.absolute() for path in paths)
    named = {key: str(path) for key, path in distinct_names(others).items()}
    return ProblemFiles(name or _titled(problem).stem, str(problem), named)


def find_problems(patterns: Iterable[str]) -> list[ProblemFiles]:
    """Those that have candidates. docs/judge.md says which belong to which."""
    texts: dict[Path, str] = {}
    for path in paths_matching(patterns):
        if not path.exists():
            raise InputError(f"problems: {path} does not exist")
        found = sorted(path.rglob("[!.]*.py")) if path.is_dir() else [path]
        texts |= {each.absolute(): read_text(each) for each in found}
    candidates = [path for path, text in texts.items() if CANDIDATE.search(text)]
    problems = [p for p, text in texts.items() if PROBLEM.search(text) and p not in candidates]
    own: dict[Path, list[Path]] = {}
    for candidate in candidates:
        own.setdefault(_problem_of(candidate, texts[candidate], problems), []).append(candidate)
    if texts and not own:
        raise InputError("problems: no file defines ModelNew or custom_kernel")
    names = {path: name for name, path in distinct_names(map(_titled, own)).items()}
    return [problem_with(path, own[path], names[_titled(path)]) for path in own]


def with_overrides(files: ProblemFiles, overrides: Mapping[str, Any]) -> ProblemFiles:
    def literal(typed: Any) -> Any:
        if isinstance(typed, list):
            return list(map(literal, typed))
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(str(typed))
        return typed

    own = overrides.get(files.name, {})
    for key in own.keys() & {"sizes", "inputs", "workload"}:
        raise InputError(f"overrides.{files.name}.{key}: a problem's sizes are its `constants`")
    constants, tune = (
        {str(name): literal(each) for name, each in own.get(key, {}).items()}
        for key in ("constants", "tune")
    )
    return replace(files, constants=constants, tune={n: listed(v) for n, v in tune.items()})


def listed(values: Any) -> list[Any]:
    """Those of a tunable name."""
    found = list(values) if isinstance(values, tuple | list) else [values]
    if not all(isinstance(each, int | float | str) for each in found):
        raise InputError(f"the values to tune must be numbers, such as 128,256; not {values!r}")
    return found


def _titled(problem: Path) -> Path:
    """A task goes by its folder."""
    return (
        problem.parent.with_name(f"{problem.parent.name}.py")
        if problem.stem == TASK_REFERENCE
        else problem
    )


def _problem_of(candidate: Path, text: str, problems: list[Path]) -> Path:
    imported = re.findall(r"^\s*(?:from|import) +(\w+)", text, re.M)
    beside = [each for each in problems if each.parent == candidate.parent]
    sample, stem = (
        BENCH_SAMPLE.match(candidate.name),
        candidate.stem.replace("model_new_", "model_"),
    )
    named = [
        each
        for each in problems
        if f"{stem}_".startswith(re.sub(r"_(torch|ref|reference)$", "", each.stem) + "_")
    ]
    longest = max((len(each.stem) for each in named), default=0)
    rules = (
        [each for each in problems if each.stem in imported],
        [p for p in problems if sample and p.match("level{}/{}_*".format(*sample.groups()))],
        [each for each in problems if each.stem == candidate.parent.name],
        [each for each in named if len(each.stem) == longest],
        beside,
        [each for each in problems if each.parent in candidate.parents],
    )
    for found in rules:
        near = [each for each in found if each.parent in candidate.parents] or found
        if len(near) == 1:
            return near[0]
    raise InputError(
        f"problems: it is not clear which problem {candidate} is for; "
        "put it in a folder that has the problem's name"
    )
