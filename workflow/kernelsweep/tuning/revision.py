"""The project as it was at another revision. It plans and compiles in a process of its own, so its
modules, its config and its relative paths are those of that revision."""

import multiprocessing
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import psutil

from kernelsweep.backends.build import Build, cache_folder, plan_and_build
from kernelsweep.backends.compiler import CompilePool, build_key, compiler_version
from kernelsweep.bench.server import end_with
from kernelsweep.bench.task import Callee, Candidate
from kernelsweep.config.compilers import choose_compilers
from kernelsweep.config.overrides import load_overridden, with_true_names
from kernelsweep.config.settings import Settings, read_settings
from kernelsweep.core import git
from kernelsweep.core.device import Kind
from kernelsweep.core.errors import InputError, TrialError
from kernelsweep.core.files import digest, file_digest
from kernelsweep.core.machine import allowed_cores
from kernelsweep.core.records import Config, Row
from kernelsweep.core.stamps import is_source, stamp_of
from kernelsweep.declaration.catalogue import operation_names
from kernelsweep.declaration.contenders import Implementation
from kernelsweep.declaration.plan import Buffer, Plan
from kernelsweep.declaration.problem import tolerances
from kernelsweep.declaration.space import configurations

Result = TypeVar("Result")


@dataclass(frozen=True)
class Order:
    """Configurations of one implementation at one size, each with today's operands."""

    operation: str
    implementation: str
    values: Mapping[str, Any]  # the dimensions and `device`
    configs: Sequence[tuple[Config, list[Buffer]]] = ()


class Version:
    """What one revision makes of an order. Today's is in this process."""

    def __init__(self, settings: Settings, pool: CompilePool) -> None:
        self._settings, self._pool = settings, pool

    def implementations(self, operation: str, kind: Kind) -> dict[str, Row]:
        """Those for this kind of device, each with the conditions of its build."""
        if operation not in operation_names(self._settings.kernels_folder):
            return {}
        return {
            each.name: {"compiler": compiler_version(each.language), "flags": " ".join(each.flags)}
            for each in load_overridden(self._settings, operation).implementations_on(kind)
        }

    def space(self, order: Order) -> list[Config]:
        implementation = self._implementation(order)
        return list(configurations(implementation, self._values(order)))

    def recipes(self, order: Order) -> list[tuple[Plan, str] | str]:
        """Each plan with a digest of all that goes into the compiler, or why there is none."""
        if self._implementation(order).is_callable:
            return [digest(self._python_text(order), config) for config, _ in order.configs]
        planned = self._planned(order)
        return [str(e) if isinstance(e, TrialError) else (e[0], build_key(e[1])) for e in planned]

    def candidates(self, order: Order) -> list[Candidate | TrialError]:
        if self._implementation(order).is_callable:
            return [self._callee(order, *own) for own in order.configs]
        planned = self._planned(order)
        for each in planned:
            if not isinstance(each, TrialError):
                self._pool.submit(each[1])
        return [
            self._candidate(order, *own, each)
            for own, each in zip(order.configs, planned, strict=True)
        ]

    def _python_text(self, order: Order) -> list[str]:
        """Whatever of the project a callable might run."""
        operation = load_overridden(self._settings, order.operation)
        files = sorted(operation.folder.parent.rglob("*"))
        return [file_digest(each) for each in files if each.is_file() and is_source(each)]

    def _callee(self, order: Order, config: Config, buffers: list[Buffer]) -> Candidate:
        operation = load_overridden(self._settings, order.operation)
        values = {**self._values(order), **config}
        allowed = tolerances(operation, self._implementation(order), values, buffers)
        callee = Callee(order.implementation, config, folder=operation.folder)
        return Candidate(allowed, callee=callee)

    def _candidate(
        self,
        order: Order,
        config: Config,
        buffers: list[Buffer],
        planned: tuple[Plan, Build] | TrialError,
    ) -> Candidate | TrialError:
        if isinstance(planned, TrialError):
            return planned
        operation, (plan, build) = load_overridden(self._settings, order.operation), planned
        values = {**self._values(order), **config}
        allowed = tolerances(operation, self._implementation(order), values, buffers)
        try:
            return Candidate(allowed, plan=plan, program=self._pool.submit(build).result())
        except TrialError as fault:
            return fault

    def _planned(self, order: Order) -> list[tuple[Plan, Build] | TrialError]:
        operation, implementation = (
            load_overridden(self._settings, order.operation),
            self._implementation(order),
        )
        planned: list[tuple[Plan, Build] | TrialError] = []
        for config, buffers in order.configs:
            try:
                planned.append(
                    plan_and_build(operation, implementation, config, self._values(order), buffers)
                )
            except TrialError as fault:
                planned.append(fault)
        return planned

    def _implementation(self, order: Order) -> Implementation:
        return load_overridden(self._settings, order.operation).implementations[
            order.implementation
        ]

    def _values(self, order: Order) -> dict[str, Any]:
        """A dimension that has been dropped since keeps its default."""
        return {**load_overridden(self._settings, order.operation).defaults, **order.values}


class Earlier:
    def __init__(self, process: ProcessPoolExecutor, root: Path, tree: Path) -> None:
        self._process, self._root, self._tree = process, root, tree

    def version_of(self, file: Path) -> Path | None:
        """Of a source that may use any other in its folder or below: the file itself if none of
        those has changed, and None if it is new."""
        if not (today := file.parent.resolve()).is_relative_to(self._root):
            return file
        then = self._tree / today.relative_to(self._root)
        if not (then / file.name).is_file():
            return None
        sources = (each for each in then.rglob("*") if is_source(each))
        is_same = all(stamp_of(e) == stamp_of(today / e.relative_to(then)) for e in sources)
        return file if is_same else then / file.name

    def ask(self, method: Callable[..., Result], *arguments: Any) -> Result:
        """Call a method of that revision's `Version`."""
        try:
            return self._process.submit(_call, method, *arguments).result()
        except InputError as error:
            raise InputError(str(error).replace(f"{self._tree}/", "")) from None


@contextmanager
def open_revision(revision: str, overrides: Mapping[str, Any]) -> Iterator[Earlier]:
    """Open it before today's compilers are chosen, which it would inherit."""
    root, settings = git.repository_root(), read_settings(overrides)
    kernels = settings.kernels_folder.resolve()
    is_ignored = any(kernels.is_relative_to(root / each) for each in git.ignored_paths(root))
    if settings.operations != [] and (is_ignored or not kernels.is_relative_to(root)):
        raise InputError(f"the kernels in {kernels} are no part of the repository {root}")
    os.environ["KERNELSWEEP_CACHE"] = str(cache_folder())
    with (
        tempfile.TemporaryDirectory(prefix="kernelsweep-") as temporary,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        tree = Path(temporary).resolve() / root.name
        git.check_out(root, revision, tree)
        process.submit(_enter, root, tree, overrides).result()
        yield Earlier(process, root, tree)


_version: Version | InputError  # in the process of the earlier revision


def _enter(root: Path, tree: Path, overrides: Mapping[str, Any]) -> None:
    global _version

    def moved(path: Path) -> Path:
        path = path.resolve()
        return tree / path.relative_to(root) if path.is_relative_to(root) else path

    threading.Thread(target=end_with, args=(psutil.Process().parent(),), daemon=True).start()
    sys.path[:] = [str(moved(Path(each))) for each in sys.path]
    (here := moved(Path())).mkdir(parents=True, exist_ok=True)
    os.chdir(here)
    try:
        settings = read_settings(overrides)
        kernels = moved(Path(settings.kernels or "kernels").expanduser())
        settings = with_true_names(replace(settings, kernels=str(kernels)))
        choose_compilers(settings)
        _version = Version(settings, CompilePool(allowed_cores(settings.cores)))
    except InputError as error:
        _version = error


def _call(method: Callable[..., Result], *arguments: Any) -> Result:
    if isinstance(_version, InputError):
        raise _version
    return method(_version, *arguments)
