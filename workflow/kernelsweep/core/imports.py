"""Quicker imports of large libraries, which are most of the time of a short run."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting() -> Iterator[None]:
    """The collector never walks what exists at the end of this: not while it is imported, nor in
    a fork, nor at the exit. So use it only in our own processes, before they hold any operands."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def hidden(package: str) -> Iterator[None]:
    """From libraries that import it where they can. If it is loaded already, it stays in sight."""
    loaded = sys.modules.setdefault(package, None)  # type: ignore[arg-type]
    try:
        yield
    finally:
        if loaded is None:
            del sys.modules[package]
