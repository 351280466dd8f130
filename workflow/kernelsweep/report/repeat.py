"""The command that measures some results again."""

import json
import re
import shlex
from dataclasses import dataclass

from kernelsweep.core.records import Row
from kernelsweep.results.analysis.results import Results, is_ours

_SETTINGS = ("suite", "seed", "strategy", "budget")


@dataclass(frozen=True)
class Recipe:
    """The declared operations and the scripts that the results came from."""

    operations: list[str]
    scripts: list[str]

    @classmethod
    def of(cls, results: Results) -> "Recipe":
        scripts = {(r["operation"], r["implementation"]): r["script"] for r in results.catalogue}
        makers = {
            (row["operation"], scripts.get((row["operation"], row["implementation"])))
            for row in filter(is_ours, results.summary)
        }
        return cls(
            sorted({name for name, script in makers if not script}),
            sorted({script for _, script in makers if script}),
        )

    def command(self, device: Row, all_operations: bool = False) -> str:
        """`device` is a row of the environment table."""
        config = {
            "operations": None if all_operations else _as_list(self.operations),
            "scripts": _as_list(self.scripts) if self.scripts else None,
            "devices": _as_list([device["kind"]]),
            **{key: device[key] for key in _SETTINGS},
        }
        given = [f"{key}={value}" for key, value in config.items() if value is not None]
        return shlex.join(["kernelsweep", "run", "--forceall", "--config", *given])


def _as_list(names: list[str]) -> str:
    plain = all(re.fullmatch(r"[A-Za-z][\w./-]*", name) for name in names)
    return f"[{','.join(names)}]" if plain else json.dumps(names)
