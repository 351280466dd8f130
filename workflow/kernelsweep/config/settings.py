"""The config, read as people type it."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Annotated, Any

from annotated_types import Ge, Gt, Le, Lt, MinLen
from typing_extensions import TypedDict

from kernelsweep.core.errors import InputError, about, unknown_name
from kernelsweep.core.paths import CONFIG, SHIPPED

BUDGETS = {"smoke": 4, "default": 40, "full": 400}
SHAPES = {"smoke": 12, "default": 200, "full": 800}
FINALISTS = {"smoke": 1, "default": 3, "full": 3}
REPLAYED = "auto random_sample genetic_algorithm diff_evo pso simulated_annealing greedy_ils"
WORDING = {
    "greater_than_equal": "is less than the minimum of {ctx[ge]}",
    "int_type": "is not of type integer",
    "float_type": "is not of type number",
    "value_error": "is not valid: {ctx[error]}",
}


@dataclass(frozen=True)
class AsMeant:
    """Pydantic's `BeforeValidator`, without the import that would slow every job's start."""

    convert: Callable[[Any], Any]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_before_validator_function(self.convert, handler(source))


def _text(typed: Any) -> Any:
    return str(typed).strip() if type(typed) in (str, int, float) else typed


def _number(typed: Any) -> Any:
    try:
        number = Decimal(str(typed))
    except InvalidOperation:
        return typed
    if not number.is_finite() or number.adjusted() > 30:
        return str(typed)
    return int(number) if number == int(number) else float(number)


def _items(typed: Any) -> Any:
    if isinstance(typed, Mapping):
        return typed
    items = typed if isinstance(typed, list) else re.split("[,;]", str(typed).strip("[] "))
    return [item for item in items if _text(item) != ""]


def _by_name(typed: Any) -> Any:
    if not isinstance(typed, Mapping):
        raise ValueError("write names, each with its keys and values")
    return {str(name): each or {} for name, each in typed.items()}


def _by_operation(typed: Any) -> Any:
    defaults, meant = asdict(Settings()), _by_name(typed)
    for name, own in meant.items():
        if isinstance(own, Mapping):
            keys = by_true_name(f"key of overrides.{name}", own, Override.__annotations__)
            meant[name] = {k: defaults.get(k, {}) if _is_blank(v) else v for k, v in keys.items()}
    return meant


Text = Annotated[str, AsMeant(_text)]
Names = Annotated[list[Text], AsMeant(_items)]
SomeNames = Annotated[list[Text], MinLen(1), AsMeant(_items)]
Count = Annotated[int, Ge(1), AsMeant(_number)]
Seconds = Annotated[float, Gt(0), AsMeant(_number)]
Resources = dict[Text, Annotated[int | str, AsMeant(_number)]]


class Override(TypedDict, total=False):
    strategy: Text
    strategy_options: dict[Any, Any]
    budget: Count | None
    budget_seconds: Seconds | None
    objective: SomeNames
    sizes: Annotated[Any, AsMeant(_items)]
    tune: dict[Any, Any]
    inputs: dict[Any, Any] | Text
    constants: dict[Any, Any]
    workload: Annotated[Any, AsMeant(_items)]
    shapes: Annotated[Count, Le(5000)] | None


@dataclass(frozen=True)
class Settings:
    """config/README.md explains each. `read_settings` checks what is given against these types."""

    suite: Annotated[str, AsMeant(lambda typed: choose("suite", typed, BUDGETS))] = "default"
    operations: Names | None = None
    sizes: SomeNames | None = None
    implementations: SomeNames | None = None
    tag: Text | None = None
    devices: SomeNames = field(default_factory=lambda: ["auto"])
    seed: Annotated[int, Ge(0), Lt(2**63), AsMeant(_number)] = 0
    strategy: Text = "auto"
    strategy_options: dict[Any, Any] = field(default_factory=dict)
    budget: Count | None = None
    budget_seconds: Seconds | None = None
    objective: SomeNames = field(default_factory=lambda: ["time"])
    shapes: Annotated[Count, Le(5000)] | None = None
    replay_strategies: Names = field(default_factory=REPLAYED.split)
    replay_seeds: Annotated[Count, Le(1000)] = 20
    timeout: Annotated[Seconds, Le(1_000_000)] = 30.0
    cores: Count | None = None
    kernels: Text | None = None
    c_compiler: Text | None = None
    fortran_compiler: Text | None = None
    scripts: Names = field(default_factory=list)
    problems: Names = field(default_factory=list)
    imports: Names = field(default_factory=list)
    compare_to: Text | None = None
    cluster: Annotated[dict[str, Resources], AsMeant(_by_name)] = field(default_factory=dict)
    overrides: Annotated[dict[str, Override], AsMeant(_by_operation)] = field(default_factory=dict)

    def for_operation(self, name: str) -> "Settings":
        """With the search settings that `overrides` has for this operation."""
        own: Mapping[str, Any] = self.overrides.get(name, {})
        if _folded(own.get("strategy", self.strategy)) != _folded(self.strategy):
            own = {"strategy_options": {}, **own}  # one strategy's options do not suit another
        return replace(self, **{key: own[key] for key in own if key in self.__dataclass_fields__})

    @property
    def sweep_budget(self) -> int:
        return self.budget or BUDGETS[self.suite]

    @property
    def shapes_to_draw(self) -> int:
        return self.shapes or SHAPES[self.suite]

    @property
    def finalists(self) -> int:
        return FINALISTS[self.suite]

    @property
    def kernels_folder(self) -> Path:
        """The project's own `kernels/` if it has one, else the shipped operations."""
        own = Path(self.kernels or "kernels").expanduser()
        return own.absolute() if self.kernels or own.is_dir() else SHIPPED / "kernels"


def choose(kind: str, typed: object, valid: Iterable[str]) -> str:
    """The valid name that was meant, in whatever letter case and with - or _."""
    names = list(valid)
    meant = [name for name in names if name == typed]
    meant = meant or [name for name in names if _folded(name) == _folded(str(typed))]
    if not meant:
        raise InputError(unknown_name(kind, typed, names))
    return meant[0]


def by_true_name(kind: str, typed: Mapping[Any, Any], valid: Collection[str]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for typed_name, value in typed.items():
        if (name := choose(kind, typed_name, valid)) in named:
            raise InputError(f"the {kind} {name} is set twice")
        named[name] = value
    return named


def read_settings(overrides: Mapping[str, Any] | None = None, file: Path = CONFIG) -> Settings:
    """The defaults, then the file if there is one, then `overrides`."""
    from kernelsweep.config.yaml_text import entries_in  # most jobs need no YAML

    defaults, values = asdict(Settings()), {}
    given = [*entries_in(file), *(("", key, value) for key, value in (overrides or {}).items())]
    for place, typed_key, typed in given:
        with about(place) if place else nullcontext():
            key = choose("config key", typed_key, defaults)
            if place and key in values:
                raise InputError(f"{typed_key} is set twice")
            values[key] = defaults[key] if _is_blank(typed) else _checked(key, typed)
    return Settings(**values)


def _folded(name: str) -> str:
    return name.strip().casefold().replace("-", "_")


def _is_blank(typed: Any) -> bool:
    return typed is None or (isinstance(typed, str) and _folded(typed) in ("", "null"))


def _checked(key: str, typed: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(Settings.__annotations__[key]).validate_python(typed, strict=True)
    except ValidationError as refusal:
        error = refusal.errors()[0]
    # Pydantic also names the member of a union that it tried.
    path = [str(part) for part in error["loc"] if not re.fullmatch(r"int|dict\[.*", str(part))]
    problem = WORDING.get(error["type"], "is not valid: {msg}").format_map(error)
    raise InputError(f"{'.'.join([key, *path])}: {error['input']!r:.200} {problem}")
