"""Change the constants in a file's text, and run it as a module."""

import ast
import difflib
import linecache
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from kernelsweep.core.files import read_text

NUMBER = r"-?(?:0x[\da-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)[fFuUlL]*"
LITERAL = rf"(?P<value>{NUMBER}|True|False|true|false)"
TUNABLE = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+\(?{LITERAL}\)?[ \t]*(?=$|/[/*]|\\n)",
        rf"\b(?:constexpr|const)[ \t]+[\w: \t]+?[ \t](?P<name>\w+)[ \t]*=[ \t]*{LITERAL}[ \t]*;",
        # In Python: a module's constant, or one in capitals anywhere.
        rf"^(?:[ \t]+(?=[A-Z][A-Z\d_]*\b))?(?P<name>\w+)(?:[ \t]*:[\w. \t]+)?[ \t]*=[ \t]*"
        rf"(?:tl\.constexpr\()?{LITERAL}\)?[ \t]*(?=$|#)",
    )
]


def tunables(text: str) -> dict[str, Any]:
    """Each name that can be tuned, with the value that it has."""
    found: dict[str, Any] = {}
    for each in _definitions(text):
        digits = each["value"].lower().rstrip("ul" if "x" in each["value"] else "ful")
        is_flag = digits in ("true", "false")
        found.setdefault(each["name"], digits == "true" if is_flag else _number(digits))
    return found


def tuned(text: str, config: Mapping[str, Any]) -> str:
    for each in sorted(_definitions(text), key=lambda each: -each.start()):
        if each["name"] in config:
            value = config[each["name"]]
            in_c = isinstance(value, bool) and each.re is not TUNABLE[-1]
            new = str(value).lower() if in_c else str(value)
            text = text[: each.start("value")] + new + text[each.end("value") :]
    return text


def patch(path: Path, shown: str, config: Mapping[str, Any]) -> str:
    text = read_text(path)
    changed = {name: value for name, value in config.items() if tunables(text)[name] != value}
    old, new = (each.splitlines(keepends=True) for each in (text, tuned(text, changed)))
    return "".join(difflib.unified_diff(old, new, shown, shown, n=1))


def constants_of(text: str) -> list[str]:
    return [name for statement in ast.parse(text).body for name in _assigned(statement)]


def run_module(
    path: Path, text: str, constants: Mapping[str, Any], name: str, without_gpu: bool = False
) -> ModuleType:
    """Each of the `constants` takes its new value as soon as it is assigned."""
    tree = ast.parse(text, str(path))
    tree.body = [each for statement in tree.body for each in _with(statement, constants)]
    if without_gpu:
        _move_to_cpu(tree)
    # Triton reads a kernel's source from here.
    linecache.cache[str(path)] = len(text), None, text.splitlines(keepends=True), str(path)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(tree, str(path), "exec", dont_inherit=True), vars(module))
    return module


def _definitions(text: str) -> list[re.Match[str]]:
    return [each for pattern in TUNABLE for each in pattern.finditer(text)]


def _number(digits: str) -> int | float:
    return (
        int(digits, 16)
        if "x" in digits
        else int(digits)
        if digits.lstrip("-").isdigit()
        else float(digits)
    )


def _assigned(statement: ast.stmt) -> Iterable[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
    return [each.id for each in names if isinstance(each.ctx, ast.Store)]


def _with(statement: ast.stmt, constants: Mapping[str, Any]) -> Iterator[ast.stmt]:
    yield statement
    for name in (name for name in _assigned(statement) if name in constants):
        yield from ast.parse(f"{name} = {constants[name]!r}").body


def _move_to_cpu(tree: ast.AST) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and re.fullmatch(r"cuda(:\d)?", str(node.value)):
            node.value = "cpu"
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "cuda":
            node.func.attr = "cpu"  # type: ignore[attr-defined]
