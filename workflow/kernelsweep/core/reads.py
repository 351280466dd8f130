"""Note each file of the user's that a process opens, whether as a module, a header or data."""

import json
import os
import sys
import sysconfig
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from kernelsweep.core.paths import PACKAGE, PUBLISHED, RUNS, SHIPPED
from kernelsweep.core.stamps import (
    Stamps,
    is_source,
    lists_folders,
    named_in,
    portable,
    stamp_of,
    surroundings_of,
)

SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/var/lib", "/usr", "/lib", "/bin")
HOME_FOLDERS = (".cupy", ".triton", ".nv", ".config", ".local/lib")  # of libraries
HOME_CACHES = ("kernelsweep", "snakemake", "torch", "pocl", "pyopencl", "pytools", "matplotlib")
TOOL_VARIABLES = ("CACHE", "CUDA_HOME", "CUDA_PATH")  # in the names of those that name a folder
LOG_SUFFIXES = (".log", ".txt", ".out", ".jsonl", ".csv")
INDUCTOR_CACHE = "/torchinductor_"
# In place of a stamp. A temporary folder holds nothing that the job did not put there.
WRITTEN, TEMPORARY, EDITED = "written", "temporary", "edited during the job"

Lines = dict[tuple[str, str | None], bytes]  # of a log, by the file and its use


@dataclass(frozen=True)
class Scope:
    """Which files are the user's. The others belong to libraries, which count by their version."""

    home: Path  # the kernels folder, or a script's
    results: tuple[Path, ...] = ()  # folders that the job itself fills

    def holds(self, path: str) -> bool:
        """The innermost folder decides: a project may hold its libraries, and the reverse."""
        matches = (held for start, held in self._rules if f"{path}/".startswith(start))
        return INDUCTOR_CACHE not in path and next(matches, True)

    @cached_property
    def _rules(self) -> list[tuple[str, bool]]:
        tools = [
            value
            for name, value in os.environ.items()
            if any(word in name for word in TOOL_VARIABLES) and value.startswith("/")
        ]
        tools += [f"{Path.home()}/{each}" for each in HOME_FOLDERS]
        tools += [f"{Path.home()}/.cache/{each}" for each in HOME_CACHES]
        installed = [each for each in sys.path if any(Path(each).glob("*.dist-info"))]
        ours = [PACKAGE, RUNS, PUBLISHED, SHIPPED / PUBLISHED, SHIPPED / "kernels", *self.results]
        others = [*SYSTEM, *tools, *installed, sys.prefix, sysconfig.get_path("stdlib"), *ours]
        rules = {f"{Path(str(each)).absolute()}/": False for each in others}
        rules |= {f"{Path.cwd()}/": True, f"{os.path.normpath(self.home)}/": True}
        return sorted(rules.items(), key=lambda rule: -len(rule[0]))


class Recorder:
    """A process has one. Its forks and its worker append to the same log."""

    def __init__(self) -> None:
        self.scope: Scope | None = None
        self.log: Path | None = None
        self._lines: Lines = {}
        self._hooked, self._thread = False, threading.local()

    def start(self, scope: Scope | None, log: Path | None = None) -> None:
        """Without a log, what is read is kept until `write_to` names one."""
        if scope and not self._hooked:
            sys.addaudithook(self._hook)
            self._hooked = True
        self.scope, self.log, self._lines = scope, log, {}

    def write_to(self, log: Path) -> None:
        self.log = log
        self._append(b"".join(self._lines.values()))

    def noted(self) -> Lines:
        return dict(self._lines)

    def note_again(self, lines: Lines) -> None:
        """What an earlier job read, with the stamps of that time."""
        if new := {key: line for key, line in lines.items() if self._lines.get(key) != line}:
            self._lines |= new
            self._append(b"".join(new.values()))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For what this thread reads without a result depending on it."""
        was_paused, self._thread.busy = getattr(self._thread, "busy", False), True
        try:
            yield
        finally:
            self._thread.busy = was_paused

    def forget_modules(self) -> None:
        """So that the next job imports the user's modules itself, and is seen to read them."""
        for name, module in list(sys.modules.items()) if self.scope else ():
            attributes = getattr(module, "__dict__", {})
            with suppress(TypeError, KeyError):
                place = attributes.get("__file__") or next(iter(attributes["__path__"]), "")
                if self.scope and str(place).startswith("/") and self.scope.holds(place):
                    del sys.modules[name]

    def _hook(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in EVENTS or not self.scope or getattr(self._thread, "busy", False):
            return
        with self.paused():  # taking a stamp opens the file again
            for named, use in EVENTS[event](*arguments):
                self._note(self.scope, named, use)

    def _note(self, scope: Scope, named: Any, use: str | None) -> None:
        try:
            path = os.fsdecode(named)
            # A module that was compiled before is read from `__pycache__` alone.
            path = source_from_cache(path) if path.endswith(".pyc") else path
            path = os.path.abspath(path)  # noqa: PTH100
        except (TypeError, OSError, ValueError):  # a descriptor, or no name at all
            return
        if (path, use) not in self._lines and not path.endswith(".lock") and scope.holds(path):
            line = json.dumps([path, use or stamp_of(Path(path))])
            self._lines[path, use] = f"\n{line}".encode()
            self._append(self._lines[path, use])

    def _append(self, lines: bytes) -> None:
        if self.log:
            with suppress(FileNotFoundError), self.log.open("ab") as file:  # the job has ended
                file.write(lines)


def _opened(path: Any, mode: str | None, flags: int) -> list[tuple[Any, str | None]]:
    """`os.open`, which has no mode, may start a relative name from any folder."""
    is_known = mode is not None or str(path).startswith("/")
    return [(path, WRITTEN if flags & (os.O_WRONLY | os.O_RDWR) else None)] if is_known else []


# For each audit event, the files that it names, each with its use unless that is to read it.
EVENTS: dict[str, Callable[..., list[tuple[Any, str | None]]]] = {
    "open": _opened,
    "os.rename": lambda _, target, *rest: [(target, WRITTEN)],
    "tempfile.mkdtemp": lambda folder: [(folder, TEMPORARY)],
    "os.listdir": lambda folder: [(folder or ".", None)],
    "os.scandir": lambda folder: [(folder or ".", None)],
    "ctypes.dlopen": lambda name: [(name, None)] if "/" in str(name) else [],
}

RECORDER = Recorder()


def logged(log: Path) -> tuple[dict[Path, str | None], set[Path]]:
    """Each file that was read, with its stamp at that time; and those that were written."""
    read: dict[Path, str | None] = {}
    written: set[Path] = set()
    temporary: set[Path] = set()
    for line in log.read_bytes().splitlines():
        with suppress(ValueError):  # torn by a kill
            name, stamp = json.loads(line)
            if stamp in (WRITTEN, TEMPORARY):
                (written if stamp == WRITTEN else temporary).add(Path(name))
            elif read.setdefault(Path(name), stamp) != stamp:
                read[Path(name)] = EDITED
    # Python lists folders to find modules too, so a listing counts only if the user asks for one.
    listing = lists_folders(read)
    return {
        path: stamp
        for path, stamp in read.items()
        if path not in written
        and temporary.isdisjoint([path, *path.parents])
        and (listing or not path.is_dir())
    }, written


def stamps_from(
    log: Path,
    scope: Scope,
    base: Path,
    keyed: Collection[Path] = (),
    counts_if_named: Callable[[Path], bool] = lambda _: True,
) -> Stamps:
    """`keyed` files are left out, since the job's key covers them."""
    read, written = logged(log)
    near = (base.parent, Path.cwd())
    read = {
        path: stamp
        for path, stamp in read.items()
        # Elsewhere, what is absent is a library's search, or a temporary file.
        if stamp_of(path) or (any(map(path.is_relative_to, near)) and path.parent.is_dir())
    }
    named = {
        path: stamp_of(path)
        for path in named_in(read, base)
        if path not in written and counts_if_named(path) and scope.holds(str(path))
    }
    files = {p: stamp for p, stamp in (named | read).items() if p not in keyed or stamp == EDITED}
    return portable(files, base) | surroundings_of(read)


def may_be_read_unseen(path: Path) -> bool:
    """Not another implementation's source, nor a log that another job is writing."""
    return path.suffix == ".py" or not (is_source(path) or path.suffix in LOG_SUFFIXES)
