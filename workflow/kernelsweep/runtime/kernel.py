"""`load`, and the callable that it returns."""

import os
import threading
from collections.abc import Hashable, Sequence
from functools import cache, partial
from math import gcd
from pathlib import Path
from typing import Any

from kernelsweep.config.settings import choose, read_settings
from kernelsweep.core.device import Device
from kernelsweep.core.errors import InputError, LaunchError, Unavailable
from kernelsweep.core.paths import CONFIG, RESULTS, SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Array, Arrays, Dimensions, Operation
from kernelsweep.declaration.plan import ALIGNMENT
from kernelsweep.declaration.shapes import output_buffers
from kernelsweep.results.locations import SUMMARY
from kernelsweep.runtime import ArgumentError
from kernelsweep.runtime.call import CallSite, PreparedCall, site_of
from kernelsweep.runtime.choosing import Choice, Standings
from kernelsweep.runtime.libraries import (
    BY_TYPE,
    array_module,
    describe_array,
    identify_mixed,
    library_of,
)
from kernelsweep.runtime.matching import Match, Matcher, Reference, Shapes

MOST_CALLS = 256  # kinds of call that stay ready; each holds a loaded module
# What looking up a call raises if it is new, or if its arguments cannot be used.
UNFAMILIAR = (LookupError, TypeError, RuntimeError)


def load(name: str, project: str | os.PathLike[str] = ".") -> "LoadedOperation":
    """The operation as a function of arrays, which runs the best configuration that is known.

    `project` is the folder in which the workflow ran. docs/python.md has the details.
    """
    root = Path(project).expanduser().absolute()
    if not root.is_dir():
        raise ArgumentError(f"project: {root} is not a folder")
    own = read_settings(file=root / CONFIG).kernels if (root / CONFIG).is_file() else None
    folders = {
        each: kernels / each
        for kernels in (SHIPPED / "kernels", root / Path(own or "kernels").expanduser())
        for each in catalogue.operation_names(kernels)
    }
    try:
        folder = folders[choose("operation", name, folders)]
    except InputError as error:
        raise ArgumentError(str(error)) from None
    summary = root / RESULTS / SUMMARY
    return _kernel(folder, root, summary.stat().st_mtime_ns if summary.exists() else None)


@cache
def _kernel(folder: Path, project: Path, measured_at: int | None) -> "LoadedOperation":
    """Kept for ever, so that the collector never unloads a module in the middle of a capture."""
    return LoadedOperation(catalogue.load(folder), project)


class LoadedOperation:
    """Takes the inputs, then optionally the outputs, by position or name, and by keyword the
    dimensions that the arrays do not tell. Returns the output, or a named tuple of several."""

    def __init__(self, operation: Operation, project: Path) -> None:
        self._operation, self._project, self._matcher = operation, project, Matcher(operation)
        self._dimensions = frozenset(self._matcher.inference.declared)
        # Those that are tuning parameters too, and on which the outputs depend.
        tunable = dict.fromkeys(self._dimensions & self._matcher.tunable)
        self._tuned = list(operation.reference_config(tunable))
        self._calls: dict[Hashable, PreparedCall] = {}
        self._standings: dict[Device, Standings] = {}
        self._preparing = threading.RLock()
        self.__doc__ = f"{self!r}\n\n{operation.description}"

    def __repr__(self) -> str:
        inputs = self._matcher.inference.layout().inputs
        defaults, outputs = self._operation.defaults, self._operation.outputs
        parts = [*inputs, *(f"{name}=None" for name in outputs if name not in inputs)]
        if keywords := [n for n in self._matcher.inference.declared if n in self._matcher.accepted]:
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
        return call.run(given, addresses)

    def run_as(
        self, shapes: tuple[Sequence[int], ...], arrays: Sequence[Array], named: Arrays
    ) -> None:
        """For kernelsweep.torch: a call with all operands passed, each as if viewed in another
        shape. The views themselves would take longer than the launch."""
        _, addresses, key = self._identify(arrays, named)
        if (call := self._calls.get((shapes, key))) is None:
            views = [array.view(shape) for array, shape in zip(arrays, shapes, strict=True)]
            with self._preparing:
                call = self._calls[shapes, key] = self._prepare(views, named)[0]
        call.runner.run(addresses)

    def choice(self, /, *arrays: Array, **named: Any) -> Choice:
        """What a call with these arguments runs, and where that choice comes from."""
        with self._preparing:
            return self._prepare(arrays, named)[0].choice

    def _identify(
        self, arrays: Sequence[Array], named: dict[str, Any]
    ) -> tuple[Sequence[Array], list[int], Hashable]:
        """The arrays, their addresses, and all else that tells one kind of call from another."""
        keywords: tuple[Hashable, ...] = ()
        for name, value in named.items():
            if name in self._dimensions:
                keywords += name, value
            elif value is not None:
                keywords += (name,)
                arrays = (*arrays, value)
        try:
            addresses, traits = BY_TYPE[type(arrays[0])].identify(arrays)
        except (KeyError, AttributeError, TypeError):
            addresses, traits = identify_mixed(arrays)
        if gcd(ALIGNMENT, *addresses) < ALIGNMENT:
            traits = traits, *(gcd(ALIGNMENT, address) for address in addresses)
        return arrays, addresses, (keywords, traits)

    def _prepare(
        self, positional: Sequence[Array], named: dict[str, Any]
    ) -> tuple[PreparedCall, Arrays]:
        """Also returns `named`, with any outputs that had to be made for this very data."""
        keywords = {name: value for name, value in named.items() if name in self._dimensions}
        try:
            arrays = self._matcher.by_name(positional, named, keywords)
            given = {name: describe_array(name, array) for name, array in arrays.items()}
            match = self._matcher.match(given, keywords)
            site = site_of(self._operation, arrays, given)
            reference = partial(self._reference_shapes, site, match.layout.inputs, arrays)
            if not match.sized_by_data:
                key = self._identify(positional, named)[2]
                if not all(isinstance(value, Hashable) for value in keywords.values()):
                    key = repr(key)  # a list among the dimensions
                if key not in self._calls:
                    self._calls[key] = self._first_valid(site, match, reference, keywords)
                return self._as_latest(key), named
            site.implementation_groups()  # refuses before the reference takes its time
            buffers = match.buffers({}, reference)
        except ArgumentError as error:
            raise ArgumentError(f"{self._operation.name}: {error}") from None
        sized = {name: site.allocator(buffers[name])() for name in match.sized_by_data}
        pins = {name: match.dimensions[name] for name in self._tuned}
        return self._prepare(positional, named | pins | sized)

    def _as_latest(self, key: Hashable) -> PreparedCall:
        """The calls that were prepared longest ago make room."""
        call = self._calls[key] = self._calls.pop(key)
        while len(self._calls) > MOST_CALLS and not call.runner.is_capturing:
            del self._calls[next(iter(self._calls))]
        return call

    def _first_valid(
        self, site: CallSite, match: Match, reference: Reference, keywords: Dimensions
    ) -> PreparedCall:
        operation, device = self._operation, site.device
        if device not in self._standings:
            self._standings[device] = Standings(operation, device, self._project)
        pins = {name: keywords[name] for name in self._tuned if name in keywords}
        reasons: dict[str, Exception] = {}
        by_config = cache(lambda *items: match.buffers(dict(items), reference))
        if not self._tuned:
            by_config()  # a wrong shape is the first thing to hear of
        for group in site.implementation_groups():
            for choice in self._standings[device].choices(group, match.dimensions, pins):
                buffers = by_config(*operation.reference_config(choice.config).items())
                try:
                    return PreparedCall(choice, site, match, buffers)
                except (Unavailable, LaunchError, ValueError) as reason:
                    reasons.setdefault(choice.implementation, reason)
        said = "; ".join(f"{name}: {reason}" for name, reason in reasons.items())
        raise ArgumentError(
            f"no configuration is valid for these arrays on {device.name}: "
            f"{said or 'each is ruled out by its `where`, or is faulty in your results'}"
        )

    def _reference_shapes(
        self, site: CallSite, names: list[str], arrays: Arrays, dimensions: Dimensions
    ) -> Shapes:
        inputs = {name: library_of(arrays[name]).for_reference(arrays[name]) for name in names}
        outputs = output_buffers(self._operation, dimensions, inputs, array_module(site.place))
        return {name: each.shape for name, each in outputs.items()}
