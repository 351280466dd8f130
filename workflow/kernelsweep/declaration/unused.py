"""Find tuning parameters that change nothing: a sweep would time the same code again and again."""

import dis
import re
import sys
from collections.abc import Callable
from typing import Any

from kernelsweep.core.named_arguments import location, parameters, takes_everything
from kernelsweep.declaration.operation import Implementation, Operation
from kernelsweep.declaration.sources import sample_source

COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|//[^\n]*|/\*.*?\*/', re.DOTALL)  # or a string
FORTRAN_COMMENT = re.compile(r"!(?![$a-zA-Z]*\$)[^\n]*")  # but not a directive


def warn_of_unused(operation: Operation) -> None:
    for implementation in operation.implementations.values():
        for name in _unused(operation, implementation):
            print(
                f"Warning: {location(implementation.function)}: neither the source nor the plan "
                f"of {implementation.name} uses the tuning parameter {name}",
                file=sys.stderr,
            )


def _unused(operation: Operation, implementation: Implementation) -> list[str]:
    names = [name for name in implementation.tune if not _reads(implementation.function, name)]
    if callable(implementation.source):
        names = [name for name in names if not _reads(implementation.source, name)]
    if not names or not (source := sample_source(operation, implementation)):
        return []
    texts = [source.text, *(text for _, text in source.headers)]
    comment = FORTRAN_COMMENT if implementation.language == "fortran" else COMMENT
    words = set(re.findall(r"\w+", " ".join(comment.sub(" ", text) for text in texts)))
    return [name for name in names if name not in words]


def _reads(function: Callable[..., Any], name: str) -> bool:
    """Naming an argument is not yet using it."""
    if name not in parameters(function):
        return takes_everything(function)
    code = getattr(function, "__code__", None)
    if code is None or name not in code.co_varnames or "locals" in code.co_names:
        return True  # wrapped, so it cannot be told
    return name in code.co_cellvars or any(
        "LOAD_FAST" in step.opname
        and name in (step.argval if isinstance(step.argval, tuple) else [step.argval])
        for step in dis.get_instructions(code)
    )
