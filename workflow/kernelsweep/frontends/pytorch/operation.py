"""A problem as a job has it: names, sizes and spaces, which its files tell without being run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kernelsweep.config.problems import ProblemFiles
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.files import digest, read_text
from kernelsweep.core.reads import RECORDER
from kernelsweep.core.records import assignments
from kernelsweep.declaration.catalogue import located
from kernelsweep.declaration.contenders import Baseline, Implementation
from kernelsweep.declaration.operation import Dimensions, Operation
from kernelsweep.frontends.pytorch import tasks, texts

EAGER, COMPILED = "torch_eager", "torch_compile"
BASELINES = {EAGER: "The problem itself.", COMPILED: "The problem under `torch.compile`."}
OWN_SIZE = "its own size"


def outline(files: ProblemFiles) -> Operation:
    """The worker fills in the functions."""
    path = Path(files.problem)
    with RECORDER.paused(), located(path.parent):  # the keys cover these files
        text = read_text(path)
        compile(text, str(path), "exec", dont_inherit=True)
        sizes, edges = _sizes(files, text)
        sources = {name: read_text(Path(each)) for name, each in files.candidates.items()}
    op = Operation(sizes=sizes, edge_sizes=edges)
    op.name, op.folder = files.name, path.parent
    op.description, op.digest = f"The problem `{path.name}`.", digest(text, repr(files.constants))
    for name, source in sources.items():
        if name in BASELINES:
            raise InputError(f"{files.candidates[name]}: {name} is the name of a baseline")
        own = texts.tunables(source)
        space = {n: list(dict.fromkeys([own[n], *v])) for n, v in files.tune.items() if n in own}
        op.implementations[name] = Implementation(
            name=name,
            function=_stand_in(),
            kinds=("gpu", "cpu"),
            tune=space,
            returns_views=True,
            file=Path(files.candidates[name]),
            digest=digest(source),
        )
    tunable = [name for source in sources.values() for name in texts.tunables(source)]
    for name in (name for name in files.tune if name not in tunable):
        raise InputError(unknown_name("tunable name", name, tunable))
    for name, words in BASELINES.items():
        op.baselines[name] = Baseline(name=name, function=_stand_in(words), kinds=("gpu", "cpu"))
    return op


def case_in(operation: Operation, values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in operation.declared_dimensions() if name in values}


def _sizes(files: ProblemFiles, text: str) -> tuple[dict[str, Dimensions], list[Dimensions]]:
    known, constants = texts.constants_of(text), files.constants
    sizes: dict[str, Dimensions] = {assignments(constants) or OWN_SIZE: {}}
    edges: list[Any] = []
    if task := files.task:
        edges, timed = (
            [{name: constants.get(name, value) for name, value in each.items()} for each in listed]
            for listed in (tasks.cases(task, "tests"), tasks.cases(task, "benchmarks"))
        )
        if not (timed or edges):
            raise InputError(f"{task} lists no tests and no benchmarks")
        sizes = {assignments(each): each for each in timed or edges[-1:]}
        known += [name for each in edges + timed for name in each]
    for name in (name for name in constants if name not in known):
        raise InputError(f"{files.problem}: {unknown_name('constant', name, known)}")
    return sizes, edges


def _stand_in(description: str = "") -> Callable[..., None]:
    def function() -> None:
        raise AssertionError("only a worker calls it")

    function.__doc__ = description
    return function
