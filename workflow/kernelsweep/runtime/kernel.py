"""`load`, and the callable that it returns."""

import os
import threading
from collections.abc import Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from kernelsweep.config.settings import choose, read_settings
from kernelsweep.core.errors import InputError, Unavailable
from kernelsweep.core.paths import CONFIG, RESULTS, SHIPPED
from kernelsweep.core.records import Config
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Array, Arrays, Dimensions, Operation
from kernelsweep.results.locations import SUMMARY
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.by_reference import CallReference
from kernelsweep.runtime.call import CallSite, PreparedCall, site_of
from kernelsweep.runtime.choosing import Chooser
from kernelsweep.runtime.libraries import describe_array, identify
from kernelsweep.runtime.matching import Match, Matcher
from kernelsweep.runtime.standings import Choice

MOST_CALLS = 256  # kinds of call that stay ready
# What looking up a call raises if it is new, or if its arguments cannot be used.
UNFAMILIAR = (LookupError, TypeError, RuntimeError)
FOR_DATA = "for data"  # in the key of a call that `__call__` must not find by itself


def load(
    name: str, project: str | os.PathLike[str] = ".", *, tune: bool = False
) -> "LoadedOperation":
    """The operation as a function of arrays, which runs the best configuration that is known.

    `project` is the folder in which the workflow ran. With `tune`, each new shape is tuned
    briefly on its first use. docs/python.md has the details.
    """
    root = Path(project).expanduser().absolute()
    if not root.is_dir():
        raise ArgumentError(f"project: {root} is not a folder")
    settings = read_settings(file=root / CONFIG)
    folders = {
        each: kernels / each
        for kernels in (
            SHIPPED / "kernels",
            root / Path(settings.kernels or "kernels").expanduser(),
        )
        for each in catalogue.operation_names(kernels)
    }
    try:
        folder = folders[choose("operation", name, folders)]
    except InputError as error:
        raise ArgumentError(str(error)) from None
    summary = root / RESULTS / SUMMARY
    measured_at = summary.stat().st_mtime_ns if summary.exists() else None
    return _kernel(folder, root, settings.timeout, tune, measured_at)


@cache
def _kernel(
    folder: Path, project: Path, timeout: float, tune: bool, measured_at: int | None
) -> "LoadedOperation":
    return LoadedOperation(catalogue.load(folder), project, timeout, tune)


class LoadedOperation:
    """Takes the inputs, then optionally the outputs, by position or name, and by keyword the
    dimensions that the arrays do not tell. Returns the output, or a named tuple of several."""

    def __init__(
        self, operation: Operation, project: Path, timeout: float, tune: bool = False
    ) -> None:
        self._operation, self.matcher = operation, Matcher(operation)
        self._chooser = Chooser(operation, project, timeout, tune)
        self._dimensions = frozenset(self.matcher.inference.declared)
        # Those that are tuning parameters too, and on which the outputs depend.
        tunable = dict.fromkeys(self._dimensions & self.matcher.tunable)
        self._tuned = list(operation.reference_config(tunable))
        self._calls: dict[Hashable, PreparedCall] = {}
        self._preparing = threading.RLock()
        self.__doc__ = f"{self!r}\n\n{operation.description}"

    def __repr__(self) -> str:
        inputs = self.matcher.inference.layout().inputs
        defaults, outputs = self._operation.defaults, self._operation.outputs
        parts = [*inputs, *(f"{name}=None" for name in outputs if name not in inputs)]
        if keywords := [n for n in self.matcher.inference.declared if n in self.matcher.accepted]:
            parts += [
                "*",
                *(f"{n}={defaults[n]!r}" if n in defaults else f"{n}=…" for n in keywords),
            ]
        return f"{self._operation.name}({', '.join(parts)})"

    def __call__(self, /, *arrays: Array, **named: Any) -> Any:
        try:
            given, addresses, key = self._identify(arrays, named)
            call = self._calls[key]
        except UNFAMILIAR:
            call = None
        if call is None:
            with self._preparing:
                call, named = self._prepare(arrays, named)
            given, addresses, _ = self._identify(arrays, named)
        try:
            return call.run(given, addresses)
        except Unavailable as refusal:
            self._pass_over(call, refusal)
        return self(*arrays, **named)

    def warm_call(self, named: Arrays, addresses: list[int]) -> PreparedCall | None:
        """For kernelsweep.torch: what is ready for these arguments, if their arrays lie there."""
        try:
            _, own, key = self._identify((), named)
        except UNFAMILIAR:
            return None
        return self._calls.get(key) if own == addresses else None

    def choice(self, /, *arrays: Array, **named: Any) -> Choice:
        """What a call with these arguments runs, and where that choice comes from."""
        with self._preparing:
            return self._prepare(arrays, named)[0].choice

    def _pass_over(self, call: PreparedCall, refusal: Unavailable) -> None:
        with self._preparing:
            self._chooser.pass_over(call, str(refusal))
            self._calls = {key: each for key, each in self._calls.items() if each is not call}

    def _identify(
        self, arrays: Sequence[Array], named: dict[str, Any]
    ) -> tuple[Sequence[Array], list[int], Hashable]:
        """The arrays, their addresses, and all else that tells one kind of call from another."""
        keywords: tuple[Hashable, ...] = ()
        for name, value in named.items():
            if name in self._dimensions:
                keywords += name, repr(value)  # -0.0 equals 0.0, and NaN nothing
            elif value is not None:
                keywords += (name,)
                arrays = (*arrays, value)
        addresses, traits = identify(arrays)
        return arrays, addresses, (keywords, traits)

    def _prepare(
        self, positional: Sequence[Array], named: dict[str, Any]
    ) -> tuple[PreparedCall, Arrays]:
        """Also returns `named`, with any outputs that had to be made for this very data."""
        try:
            site, match, arrays = self._understand(positional, named)
            site.implementation_groups()  # refuses before the reference takes its time
            if match.sized_by_data or not site.can_guard(match):
                site.require(site.domains(match), list(arrays.values()))
            reference = CallReference(site, {name: arrays[name] for name in match.inputs})
            if match.sized_by_data or match.is_empty:
                return self._prepare_for_data(positional, named, match, reference)
            if (key := self._identify(positional, named)[2]) not in self._calls:
                tellers = reference.input_shapes, reference.output_shapes
                buffers = cache(lambda *config: match.buffers(dict(config), *tellers))
                self._calls[key] = self._chooser.prepare(site, match, buffers, self._pins(named))
            return self._as_latest(key), named
        except ArgumentError as error:
            raise ArgumentError(f"{self._operation.name}: {error}") from None
        except ZeroDivisionError:
            zeros = " or ".join(n for n in self._dimensions & named.keys() if named[n] == 0)
            raise ArgumentError(
                f"{self._operation.name}: {zeros or 'an axis'} cannot be 0"
            ) from None
        finally:
            if wrong := self._chooser.found_wrong:
                calls = self._calls.items()
                self._calls = {
                    key: each for key, each in calls if each.choice.identity not in wrong
                }
                wrong.clear()

    def _understand(
        self, positional: Sequence[Array], named: dict[str, Any]
    ) -> tuple[CallSite, Match, Arrays]:
        keywords = {name: value for name, value in named.items() if name in self._dimensions}
        arrays = self.matcher.by_name(positional, named, keywords)
        given = {name: describe_array(name, array) for name, array in arrays.items()}
        match = self.matcher.match(given, keywords)
        return site_of(self._operation, arrays, given), match, arrays

    def _prepare_for_data(
        self,
        positional: Sequence[Array],
        named: dict[str, Any],
        match: Match,
        reference: CallReference,
    ) -> tuple[PreparedCall, Arrays]:
        """Such a call is never warm, as each needs the reference."""
        site, dimensions = reference.site, match.dimensions
        if match.sized_by_data and site.is_capturing:
            raise ArgumentError(
                f"the length of {match.sized_by_data[0]} depends on the data, so a capture needs "
                "it passed, with the room that `shapes` states as AtMost"
            )
        buffers = match.buffers({}, reference.input_shapes, reference.output_shapes)
        made = {n: site.allocator(b)() for n, b in buffers.items() if n not in match.given}
        named = named | {name: dimensions[name] for name in self._tuned} | made
        site, match, arrays = self._understand(positional, named)
        outputs = {name: arrays[name] for name in self._operation.outputs}
        if match.is_empty and any(buffers[name].size for name in outputs):
            reference.write_answers(dimensions, outputs)
        if (key := (FOR_DATA, self._identify(positional, named)[2])) not in self._calls:
            pins = self._pins(named)
            self._calls[key] = self._chooser.prepare(site, match, lambda *_: match.given, pins)
        return self._as_latest(key), named

    def _pins(self, named: Dimensions) -> Config:
        return {name: named[name] for name in self._tuned if name in named}

    def _as_latest(self, key: Hashable) -> PreparedCall:
        """The calls that were prepared longest ago make room."""
        call = self._calls[key] = self._calls.pop(key)
        while len(self._calls) > MOST_CALLS:
            del self._calls[next(iter(self._calls))]
        return call
