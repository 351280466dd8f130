"""Find the operations in a `kernels/` folder, load them and point out mistakes in them."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    SourceFileLoader,
)
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar

from kernelsweep.core.errors import InputError, describe, unknown_name
from kernelsweep.core.files import digest, read_text
from kernelsweep.core.named_arguments import location, require_names
from kernelsweep.core.syntax import declaration_digest
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.sources import source_path
from kernelsweep.declaration.space import adopt_autotuners

DECLARATION = "operation.py"
PACKAGE_PREFIX = "_kernelsweep_kernels_"

_hooked: list[Path] = []


def operation_names(kernels: Path) -> list[str]:
    return sorted(path.parent.name for path in kernels.glob(f"[!.]*/{DECLARATION}"))


def load(folder: Path) -> Operation:
    """Load a declaration, once a process. It touches no GPU and allocates nothing."""
    folder = folder.absolute()
    path = folder / DECLARATION
    if not path.is_file():
        raise InputError(unknown_name("operation", folder.name, operation_names(folder.parent)))
    # As a module of a package, a declaration can say `from ..families import hits`.
    package = _package(PACKAGE_PREFIX + digest(folder.parent), folder.parent)
    own_package = _package(f"{package}.{folder.name.replace('.', '_')}", folder)
    name = f"{own_package}.operation"
    module = sys.modules.get(name) or _execute(name, path)
    declared = {id(each): each for each in vars(module).values() if isinstance(each, Operation)}
    if len(declared) != 1:
        raise InputError(f"{path}: declare exactly one Operation, not {len(declared)}")
    (operation,) = declared.values()
    if not operation.name:
        operation.folder, operation.description = folder, inspect.getdoc(module) or ""
        operation.digest = declaration_digest(_FreshLoader.texts[path])
        _validate(operation, path)
        operation.name = folder.name
    return operation


@contextmanager
def located(folder: Path) -> Iterator[None]:
    """Turn an exception in the user's code under `folder` into one message with file and line."""
    try:
        yield
    except InputError:
        raise
    except SyntaxError as error:
        raise InputError(f"{error.filename}, line {error.lineno}: {error.msg}") from error
    except Exception as error:
        raise InputError(f"{where_raised(error, folder)}: {describe(error)}") from error


def where_raised(error: BaseException, folder: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
    return f"{own[-1].filename}, line {own[-1].lineno}" if own else str(folder)


class _FreshLoader(SourceFileLoader):
    """Cached bytecode would miss an edit of the same length within the same second."""

    texts: ClassVar[dict[Path, str]] = {}  # as they were run, whatever is edited since

    def get_code(self, fullname: str) -> CodeType:
        text = self.texts[Path(self.path)] = read_text(Path(self.path))
        return compile(text, self.path, "exec", dont_inherit=True)


def text_of(operation: Operation) -> str:
    return _FreshLoader.texts[operation.folder / DECLARATION]


def _package(name: str, folder: Path) -> str:
    if name not in sys.modules:
        sys.modules[name] = ModuleType(name)
        sys.modules[name].__path__ = [str(folder)]
        if not any(map(folder.is_relative_to, _hooked)):
            _hooked.append(folder)
            sys.path_hooks.insert(0, partial(_finder, folder))
    return name


def _finder(root: Path, folder: str) -> FileFinder:
    """The modules beside a declaration are loaded as it is."""
    if not (Path(folder).is_relative_to(root) and Path(folder).is_dir()):
        raise ImportError(folder)
    return FileFinder(folder, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_FreshLoader, [".py"]))


def _execute(name: str, path: Path) -> ModuleType:
    loader = _FreshLoader(name, str(path))
    specification = importlib.util.spec_from_loader(name, loader)
    assert specification is not None
    module = sys.modules[name] = importlib.util.module_from_spec(specification)
    try:
        with located(path.parent.parent):
            loader.exec_module(module)
    except InputError:
        del sys.modules[name]
        raise
    return module


def _validate(operation: Operation, path: Path) -> None:
    """What can be known without making inputs: the names of the arrays cannot."""
    if operation.make_inputs is None:
        raise InputError(f"{path}: no function is marked @op.inputs")
    if operation.make_reference is None:
        raise InputError(f"{path}: no function is marked @op.reference(...)")
    everywhere = operation.shared_dimensions()
    require_names(operation.make_inputs, {*everywhere, "rng", "xp"})
    for baseline in operation.baselines.values():
        if baseline.where:
            require_names(baseline.where, {*everywhere, *baseline.tune, "device"})
    for implementation in operation.implementations.values():
        where = implementation.where
        if implementation.is_callable:
            adopt_autotuners(implementation, [*everywhere, *operation.outputs, "device"])
        known = {*everywhere, *implementation.tune, "device"}
        for function in filter(None, (where, implementation.features)):
            require_names(function, known)
        if callable(implementation.source):
            require_names(implementation.source, known)
        if implementation.has_source_file:
            source_path(operation, implementation)
        if clash := set(implementation.tune) & {*operation.outputs, "plan", "device"}:
            place = location(implementation.function)
            raise InputError(f"{place}: {min(clash)} cannot also be a tuning parameter")
