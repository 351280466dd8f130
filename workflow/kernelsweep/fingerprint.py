"""Name a job by everything that it uses, so that it reruns when that changes, and only then."""

import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from kernelsweep.catalogue import PACKAGE_PREFIX
from kernelsweep.files import digest
from kernelsweep.paths import PACKAGE


@functools.cache
def package_digest(*parts: str) -> str:
    """A digest of these files and folders of the package."""
    files = []
    for part in parts:
        path = PACKAGE / part
        files += sorted(path.rglob("*")) if path.is_dir() else [path]
    kept = [file for file in files if file.is_file() and "__pycache__" not in file.parts]
    return digest([(file.name, file_digest(file)) for file in kept if file.name[0] != "."])


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "blake2b").hexdigest()


def fingerprint(*values: object) -> str:
    """A digest of values and of functions, with the helpers and constants that those use.

    One declaration file feeds every stage, so a digest of the file would rerun them all.
    Comments, docstrings and line numbers do not count.
    """
    return digest(_describe(values, set()))


def mentions(function: object, word: str) -> bool:
    """Whether the function, or a helper of it, has this name or string anywhere in its code."""
    return f"'{word}'" in _text_of(function)


@functools.lru_cache(maxsize=1)  # one function is asked about several words in a row
def _text_of(function: object) -> str:
    return repr(_describe(function, set()))


def _is_users(value: object) -> bool:
    """Libraries are covered by their versions; the user's code by what it says."""
    module = value if isinstance(value, ModuleType) else inspect.getmodule(value)
    if module is None or module.__name__.startswith(PACKAGE_PREFIX):
        return True
    file = Path(getattr(module, "__file__", None) or PACKAGE)
    libraries = (PACKAGE, Path(inspect.__file__).parent)
    return "site-packages" not in file.parts and not any(map(file.is_relative_to, libraries))


def _describe(value: Any, seen: set[int]) -> object:
    if value is None or isinstance(
        value, str | bytes | int | float | range | np.generic | np.dtype
    ):
        return repr(value)
    if isinstance(value, list | tuple):
        return [_describe(item, seen) for item in value]
    if isinstance(value, Mapping):
        return _describe(list(value.items()), seen)
    if isinstance(value, set | frozenset):
        return sorted(repr(_describe(item, seen)) for item in value)
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, hashlib.blake2b(value.tobytes()).hexdigest()
    if isinstance(value, Path):
        return file_digest(value) if value.is_file() else value.name
    if isinstance(value, functools.partial):
        return _describe((value.func, value.args, value.keywords), seen)
    if isinstance(value, CodeType):
        return _describe_code(value, None, seen)
    if id(value) in seen:
        return "described already"
    seen.add(id(value))
    return _describe_object(value, seen)


def _describe_object(value: Any, seen: set[int]) -> object:
    if isinstance(value, ModuleType):
        return "module" if _is_users(value) else value.__name__
    if isinstance(value, FunctionType | type) and not _is_users(value):
        return value.__module__, value.__qualname__, _describe(_wrapped(value), seen)
    if isinstance(value, FunctionType):
        return _describe_function(value, seen)
    if isinstance(value, type):
        members = {name: each for name, each in vars(value).items() if _is_member(name, each)}
        return _describe((members, value.__bases__), seen)
    if isinstance(value, property | functools.cached_property):
        return _describe(getattr(value, "fget", None) or getattr(value, "func", None), seen)
    if _wrapped(value):
        return _describe(_wrapped(value), seen)
    if inspect.ismethod(value):
        return _describe((value.__func__, value.__self__), seen)
    if dataclasses.is_dataclass(value) or _is_users(type(value)):
        return _describe((type(value), getattr(value, "__dict__", None)), seen)
    return type(value).__qualname__, getattr(value, "__name__", "")


def _wrapped(value: object) -> object:
    return getattr(value, "__wrapped__", None)


def _is_member(name: str, value: object) -> bool:
    return isinstance(value, FunctionType) or not name.startswith(("__", "_abc"))


def _describe_function(function: FunctionType, seen: set[int]) -> object:
    # Without `__file__`, so that moving the project changes nothing.
    names = [name for name in dict.fromkeys(_names(function.__code__)) if name[:2] != "__"]
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    # Of a module of the user's, only the attributes that this function can name.
    attributes = [
        {name: vars(module)[name] for name in names if name in vars(module)}
        for module in [*used.values(), *cells]
        if isinstance(module, ModuleType) and _is_users(module)
    ]
    context = (used, cells, attributes, function.__defaults__, function.__kwdefaults__)
    return _describe_code(function.__code__, function.__doc__, seen), _describe(context, seen)


def _describe_code(code: CodeType, docstring: str | None, seen: set[int]) -> object:
    constants = [None if docstring and each == docstring else each for each in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, _describe(constants, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
