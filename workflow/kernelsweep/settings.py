"""The config, read as people type it and checked against its schema."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any

from kernelsweep.errors import InputError, unknown_name
from kernelsweep.files import read_text
from kernelsweep.paths import CONFIG, SHIPPED

SCHEMA = SHIPPED / "workflow/schemas/config.schema.yaml"
BUDGETS = {"smoke": 4, "default": 40, "full": 400}
FINALISTS = {"smoke": 1, "default": 3, "full": 3}


@dataclass(frozen=True)
class Settings:
    suite: str
    operations: list[str] | None
    devices: list[str]
    seed: int
    strategy: str
    strategy_options: dict[str, Any]
    budget: int | None
    budget_seconds: float | None
    objective: list[str]
    replay_strategies: list[str]
    replay_seeds: int
    timeout: float
    cores: int | None
    kernels: str | None
    c_compiler: str | None
    fortran_compiler: str | None
    scripts: list[str]
    imports: list[str]
    compare_to: str | None
    cluster: dict[str, dict[str, Any]]  # resources, by device
    overrides: dict[str, dict[str, Any]]  # by operation

    def for_operation(self, name: str) -> "Settings":
        """With the search settings that `overrides` has for this operation."""
        own = self.overrides.get(name, {})
        if _folded(own.get("strategy", self.strategy)) != _folded(self.strategy):
            own = {"strategy_options": {}, **own}  # one strategy's options do not suit another
        return replace(self, **{key: own[key] for key in own if key in self.__dataclass_fields__})

    @property
    def sweep_budget(self) -> int:
        return self.budget or BUDGETS[self.suite]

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


def read_settings(overrides: Mapping[str, Any] | None = None, file: Path = CONFIG) -> Settings:
    """The schema's defaults, then the file if there is one, then `overrides`."""
    import yaml

    properties = yaml.safe_load(SCHEMA.read_text())["properties"]
    values = {key: rule["default"] for key, rule in properties.items()}
    given = [*_entries(file), *(("", key, value) for key, value in (overrides or {}).items())]
    for place, typed_key, typed in given:
        try:
            key = choose("config key", typed_key, properties)
            values[key] = _checked(key, typed, properties[key])
        except InputError as error:
            raise InputError(f"{place}{error}") from None
    return Settings(**values)


def _entries(file: Path) -> list[tuple[str, str, Any]]:
    """Each key and value of the file, with its place for messages."""
    import yaml

    text = read_text(file).expandtabs(2) if file.exists() else ""
    try:
        node, content = yaml.compose(text, yaml.SafeLoader), yaml.safe_load(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise InputError(f"{file}{line}: {getattr(error, 'problem', error)}") from None
    if content is None:
        return []
    if not isinstance(content, dict):
        raise InputError(f"{file}: write one `key: value` a line, with a space after the colon")
    places: dict[str, str] = {}
    for key, _ in node.value if node else ():
        place = f"{file}, line {key.start_mark.line + 1}: "
        if places.setdefault(_folded(str(key.value)), place) != place:
            raise InputError(f"{place}{key.value} is set twice")
    return [(places.get(_folded(str(k)), f"{file}: "), k, value) for k, value in content.items()]


def _folded(name: str) -> str:
    return name.strip().casefold().replace("-", "_")


def _checked(key: str, typed: Any, rule: Mapping[str, Any]) -> Any:
    from jsonschema import Draft202012Validator

    if typed is None or (isinstance(typed, str) and _folded(typed) in ("", "null")):
        return rule.get("default")
    value = _as_meant(key, typed, rule)
    for error in Draft202012Validator(rule).iter_errors(value):
        raise InputError(f"{'.'.join(map(str, [key, *error.path]))}: {error.message}")
    return value


def _as_meant(key: str, typed: Any, rule: Mapping[str, Any]) -> Any:
    """`--config` passes most things as text."""
    types = rule.get("type", [])
    if "enum" in rule:
        return choose(key, typed, rule["enum"])
    if isinstance(typed, Mapping) and "properties" in rule:
        rules = rule["properties"]
        named = {choose(f"key of {key}", name, rules): each for name, each in typed.items()}
        return {name: _checked(f"{key}.{name}", each, rules[name]) for name, each in named.items()}
    if isinstance(typed, Mapping) and (of_each := rule.get("additionalProperties")):
        return {str(name): _as_meant(f"{key}.{name}", typed[name] or {}, of_each) for name in typed}
    if "array" in types and not isinstance(typed, Mapping):
        items = typed if isinstance(typed, list) else re.split("[,;]", str(typed).strip("[] "))
        meant = [_as_meant(key, item, rule["items"]) for item in items]
        return [item for item in meant if item != ""]
    if isinstance(typed, bool) or not isinstance(typed, str | int | float):
        return typed
    if "integer" in types or "number" in types:
        return _number(typed)
    return str(typed).strip() if "string" in types else typed


def _number(typed: str | float) -> Any:
    try:
        number = Decimal(str(typed))
    except InvalidOperation:
        return typed
    if not number.is_finite() or number.adjusted() > 30:
        return str(typed)
    return int(number) if number == int(number) else float(number)
