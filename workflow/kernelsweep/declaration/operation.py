"""The declaration of an operation: sizes, inputs, reference, implementations and baselines."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, partialmethod
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from kernelsweep.core.device import UNITS, Kind
from kernelsweep.core.dtypes import supported
from kernelsweep.core.errors import InputError, unknown_name
from kernelsweep.core.named_arguments import call, location, parameters
from kernelsweep.core.records import Config, assignments
from kernelsweep.declaration.contenders import (
    KINDS_BY_LANGUAGE,
    Baseline,
    Contender,
    Implementation,
    Language,
    Tolerance,
    Unit,
    tunable_values,
)
from kernelsweep.declaration.domains import DeclaredDomain, Domain, domain_of
from kernelsweep.declaration.metrics import NO_CLOCK_CHANGES, Metric, changes_clocks
from kernelsweep.declaration.plan import Buffer
from kernelsweep.declaration.ranges import Ranges, check_ranges

Array: TypeAlias = Any  # of NumPy, CuPy or PyTorch
Arrays: TypeAlias = dict[str, Array]
Generator: TypeAlias = np.random.Generator
Dimensions = Mapping[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])

SIZE_GROUPS = ("sizes", "smoke_sizes", "cpu_sizes", "full_sizes")


class OneOf:
    """A reference output with several right answers: each element may match any of them."""

    def __init__(self, *answers: Array) -> None:
        self.answers = answers


@dataclass(frozen=True)
class AtMost:
    """In `shapes`: a length that depends on the data, and is never more than this."""

    length: int


Shapes: TypeAlias = Mapping[str, Sequence[int | AtMost | None]]


@dataclass(frozen=True)
class InputFile:
    """An array of the user's, which takes the place of the seeded input with its name."""

    name: str
    path: str  # of a .npy file, or of a .npz file that has this name
    digest: str  # so that a case is another once the file has changed


@dataclass(frozen=True)
class Case:
    """One problem to solve: a benchmark size or an edge size."""

    label: str
    dimensions: Dimensions
    small: bool = False  # quicker with NumPy than CuPy, which would first compile its kernels
    misaligned: bool = False
    files: tuple[InputFile, ...] = ()


@dataclass(kw_only=True)
class Operation:
    """One computation. docs/declarations.md explains every argument."""

    sizes: Mapping[str, Dimensions]
    smoke_sizes: Mapping[str, Dimensions] = field(default_factory=dict)
    full_sizes: Mapping[str, Dimensions] = field(default_factory=dict)
    cpu_sizes: Mapping[str, Dimensions] = field(default_factory=dict)
    edge_sizes: Sequence[Dimensions] = ()
    ranges: Ranges = field(default_factory=dict)
    defaults: Dimensions = field(default_factory=dict)
    flops: Callable[..., float] | None = None
    bytes: Callable[..., float] | None = None
    shapes: Callable[..., Shapes] | None = None
    unit: Unit = "fp32"
    limit: Tolerance = None
    any_alignment: bool = False
    on_host: Sequence[str] = ()
    domains: Mapping[str, DeclaredDomain] = field(default_factory=dict)

    name: str = field(default="", init=False)
    description: str = field(default="", init=False)
    digest: str = field(default="", init=False)  # of the declaration without its sizes
    folder: Path = field(default=Path(), init=False)
    source: Any = field(default=None, init=False)  # the front end's, if it is no declaration
    make_inputs: Callable[..., Arrays] | None = field(default=None, init=False)
    make_reference: Callable[..., Arrays] | None = field(default=None, init=False)
    canonical_form: Callable[..., Arrays] | None = field(default=None, init=False)
    own_comparison: Callable[..., object] | None = field(default=None, init=False)
    reference_kernels: tuple[Implementation, ...] = field(default=(), init=False)
    same_sizes_everywhere: bool = field(default=False, init=False)  # set by the config
    input_files: Mapping[str, tuple[InputFile, ...]] = field(default_factory=dict, init=False)
    outputs: dict[str, Any] = field(default_factory=dict, init=False)
    implementations: dict[str, Implementation] = field(default_factory=dict, init=False)
    baselines: dict[str, Baseline] = field(default_factory=dict, init=False)
    metrics: dict[str, Metric] = field(default_factory=dict, init=False)
    observers: list[Any] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        for group in SIZE_GROUPS:
            sizes = getattr(self, group)
            if not isinstance(sizes, Mapping) or not _are_dimensions(sizes.values()):
                raise ValueError(f'{group} maps labels to dimensions: {{"1M": dict(n=2**20)}}')
        if not self.sizes:
            raise ValueError("an operation needs at least one size")
        if not _are_dimensions(self.edge_sizes):
            raise ValueError("edge_sizes is a list of dimensions: [dict(n=1), dict(n=1025)]")
        _check_unit(self.unit)
        check_ranges(self.ranges, self.declared_dimensions())
        if not isinstance(self.domains, Mapping):
            raise ValueError('domains maps inputs to their domains: dict(x="positive")')
        for name in self.domains:
            self.domain(name, self._all_sizes()[0])

    def inputs(self, function: Function) -> Function:
        self.make_inputs = function
        return function

    def reference(
        self, **outputs: DTypeLike | Callable[..., Any]
    ) -> Callable[[Function], Function]:
        """Name each output with its type, or with a function of the dimensions that gives it.
        An output with the name of an input is updated in place."""
        if not outputs:
            raise ValueError("name the outputs and their types: @op.reference(y=np.float32)")

        def declare(function: Function) -> Function:
            self.make_reference, self.outputs = function, dict(outputs)
            for name, declared in self.outputs.items():
                named = parameters(declared) if _is_function(declared) else {}
                for size in self._all_sizes():
                    if named.keys() <= size.keys():
                        self.output_type(name, size)
            return function

        return declare

    def reference_kernel(
        self, /, *kernels: Callable[..., Any], **outputs: DTypeLike | Callable[..., Any]
    ) -> Callable[[Function], Function]:
        """Take the answers from the first of these implementations that runs on the device, in
        its default configuration. The decorated function gives the shape of each output."""
        by_function = {each.function: each for each in self.implementations.values()}
        if not kernels or not all(kernel in by_function for kernel in kernels):
            raise ValueError(
                "name implementations that are declared above: "
                "@op.reference_kernel(plain, y=np.float32)"
            )
        self.reference_kernels = tuple(by_function[kernel] for kernel in kernels)
        return self.reference(**outputs)

    def canonical(self, function: Function) -> Function:
        """Declare a function that returns outputs in a form which all right ones share, such as
        sorted. It is applied to the kernel's and to the reference's before they are compared."""
        self.canonical_form = function
        return function

    def verify(self, function: Function) -> Function:
        """Declare a function that says whether the outputs are right, in place of the error."""
        self.own_comparison = function
        return function

    def implementation(
        self,
        language: Language,
        source: str | Callable[..., str],
        *,
        flags: Sequence[str] = (),
        **options: Any,
    ) -> Callable[[Function], Function]:
        """Declare a function that records launches of the kernels in `source` into a plan.
        The `options` are `tune`, `where`, `arch`, `limit`, `unit` and `features`."""
        if language not in KINDS_BY_LANGUAGE:
            advice = "for Triton, or anything else that Python calls, use @op.python"
            raise ValueError(f"{unknown_name('language', language, KINDS_BY_LANGUAGE)}; {advice}")
        if self.on_host and language == "opencl":
            raise ValueError("OpenCL would keep the on_host operands on the device; use CUDA")
        return self._decorator(
            Implementation,
            kinds=KINDS_BY_LANGUAGE[language],
            language=language,
            source=source,
            flags=tuple(flags.split() if isinstance(flags, str) else flags),
            **options,
        )

    cuda = partialmethod(implementation, "cuda")
    opencl = partialmethod(implementation, "opencl")
    c = partialmethod(implementation, "c")
    fortran = partialmethod(implementation, "fortran")

    def python(
        self, function: Callable[..., Any] | None = None, *, on: Kind | None = None, **options: Any
    ) -> Any:
        """Declare an implementation that is a Python function, such as one that launches Triton.
        It is called as a baseline is. It takes `capture`, and the options of `implementation`."""
        declare = self._decorator(Implementation, kinds=_kinds(on), **options)
        return declare(function) if function else declare

    def baseline(
        self, function: Callable[..., Any] | None = None, *, on: Kind | None = None, **options: Any
    ) -> Any:
        """Declare a library call to compare with. The `options` are the fields of `Baseline`.

        It writes into the outputs, or returns them, or returns a function that does either: then
        only that function is timed. If it names `torch`, its arrays are tensors.
        """
        declare = self._decorator(Baseline, kinds=_kinds(on), **options)
        return declare(function) if function else declare

    def metric(
        self, name: Any = None, formula: Any = None, *, higher_is_better: bool = False
    ) -> Any:
        """Add a column: a name with an expression or a function, or a decorated function."""
        if callable(name):
            name, formula = None, name
        if formula is None:
            return partial(self.metric, name, higher_is_better=higher_is_better)
        metric = Metric(name or formula.__name__, formula, higher_is_better)
        if self.metrics.setdefault(metric.name, metric) is not metric:
            raise ValueError(f"two metrics are named {metric.name}")
        return formula

    def observer(self, observer: Any) -> Any:
        """Add the results of one of Kernel Tuner's `BenchmarkObserver`s as columns."""
        instance = observer() if isinstance(observer, type) else observer
        if not callable(getattr(instance, "get_results", None)):
            raise ValueError("an observer needs the method get_results, as in BenchmarkObserver")
        if changes_clocks(instance):
            raise ValueError(NO_CLOCK_CHANGES)
        self.observers.append(instance)
        return observer

    def cases(self, suite: str, kind: Kind) -> list[Case]:
        usual = self.cpu_sizes if kind == "cpu" and self.cpu_sizes else self.sizes
        sizes = {
            "smoke": self.smoke_sizes or dict([next(iter(usual.items()))]),
            "default": usual,
            "full": {**usual, **(self.sizes if kind == "cpu" else self.full_sizes)},
        }[suite]
        sizes = self.sizes if self.same_sizes_everywhere else sizes
        small = sizes is self.smoke_sizes
        return [
            Case(
                str(label), {**self.defaults, **size}, small, files=self.input_files.get(label, ())
            )
            for label, size in sizes.items()
        ]

    def named_cases(self, kind: Kind = "gpu") -> dict[str, Case]:
        """The sizes of every suite and device. Of two with one label, this kind's counts."""
        named: dict[str, Case] = {}
        for suite, on in itertools.product(("default", "full", "smoke"), (kind, "gpu", "cpu")):
            for case in self.cases(suite, on):
                named.setdefault(case.label, case)
        return named

    def edge_cases(self) -> list[Case]:
        skews = {"": False, ", misaligned": True} if self.any_alignment else {"": False}
        return [
            Case(assignments(size) + suffix, {**self.defaults, **size}, True, misaligned)
            for size in self.edge_sizes
            for suffix, misaligned in skews.items()
        ]

    def small_cases(self) -> list[Case]:
        """The first of the smoke sizes, if any are declared."""
        sizes = list(self.smoke_sizes.items())[:1]
        return [Case(str(label), {**self.defaults, **size}, True) for label, size in sizes]

    def declared_dimensions(self) -> dict[str, list[Any]]:
        """Each dimension with the values that it takes anywhere, those of the first size first."""
        found: dict[str, dict[str, Any]] = {}
        for size in self._all_sizes():
            for name, value in size.items():
                found.setdefault(name, {})[repr(value)] = value
        return {name: list(values.values()) for name, values in found.items()}

    def shared_dimensions(self) -> list[str]:
        """Those that every size has."""
        sizes = self._all_sizes()
        return [name for name in sizes[0] if all(name in size for size in sizes)]

    def domain(self, name: str, dimensions: Dimensions) -> Domain:
        return domain_of(self.domains.get(name, "any"), dimensions)

    def require_shapes(self, values: Dimensions, made: Iterable[Buffer]) -> None:
        """`load` sizes outputs by `shapes`, so a mistake there would overwrite memory."""
        stated = call(self.shapes, values) if self.shapes else {}
        for each in (each for each in made if each.name in stated):
            said = tuple(stated[each.name])
            if len(said) != len(each.shape) or not all(map(_allows, said, each.shape)):
                raise InputError(
                    f"{location(self.shapes)}: {each.name} is {each.shape}, not {said}, "
                    f"for {assignments(values)}"
                )

    def output_type(self, name: str, values: Mapping[str, Any]) -> np.dtype[Any]:
        declared = self.outputs[name]
        return supported(call(declared, values) if _is_function(declared) else declared)

    def reference_config(self, config: Config) -> Config:
        """The tuning parameters that the reference names: its outputs depend on them."""
        named = parameters(self.make_reference) if self.make_reference else {}
        return {name: value for name, value in config.items() if name in named}

    def contender(self, name: str) -> Contender:
        return self.implementations.get(name) or self.baselines[name]

    def implementations_on(self, kind: Kind) -> list[Implementation]:
        return [each for each in self.implementations.values() if kind in each.kinds]

    def baselines_on(self, kind: Kind) -> list[Baseline]:
        return [each for each in self.baselines.values() if kind in each.kinds]

    def _all_sizes(self) -> list[Dimensions]:
        timed = [size for group in SIZE_GROUPS for size in getattr(self, group).values()]
        return [{**self.defaults, **size} for size in (*timed, *self.edge_sizes)]

    def _decorator(self, kind: type[Contender], **fields: Any) -> Callable[[Function], Function]:
        table: dict[str, Any] = self.baselines if kind is Baseline else self.implementations
        _check_unit(fields.get("unit"))
        if (arch := fields.get("arch")) is not None and not re.fullmatch(r"sm_\d{2,3}a?", arch):
            raise ValueError(f"arch is written like 'sm_80' or 'sm_90a', not {arch!r}")
        fields["tune"] = {n: tunable_values(n, v) for n, v in (fields.get("tune") or {}).items()}

        def declare(function: Function) -> Function:
            if (name := function.__name__) in self.implementations | self.baselines:
                raise ValueError(f"two implementations or baselines are named {name}")
            table[name] = kind(name=name, function=function, **fields)
            return function

        return declare


def _is_function(declared: object) -> bool:
    return callable(declared) and not isinstance(declared, type)


def _allows(stated: int | AtMost | None, length: int) -> bool:
    return length <= stated.length if isinstance(stated, AtMost) else stated in (None, length)


def _are_dimensions(sizes: Iterable[object]) -> bool:
    return all(isinstance(size, Mapping) for size in sizes)


def _check_unit(unit: Unit | None) -> None:
    if isinstance(unit, str) and unit not in UNITS:
        raise ValueError(unknown_name("unit", unit, UNITS))


def _kinds(on: Kind | None) -> tuple[Kind, ...]:
    if on not in (None, "gpu", "cpu"):
        raise ValueError(unknown_name("device kind", on, ("gpu", "cpu")))
    return (on,) if on else ("gpu", "cpu")
