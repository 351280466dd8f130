"""The command that repeats a run, and the files that it needs."""

import json
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from kernelsweep.core.records import Row, model_and_tag
from kernelsweep.results.analysis.results import Results, is_ours, json_object

RECORDED = ("suite", "seed", "strategy", "budget")  # in the environment table of any release


@dataclass(frozen=True)
class Recipe:
    """The declared operations and the scripts that the results came from."""

    operations: list[str]
    scripts: list[str]
    settings: dict[
        str, list[Row]
    ]  # the distinct ones of each device's rows, the latest run's first

    @classmethod
    def of(cls, results: Results) -> "Recipe":
        scripts = {(r["operation"], r["implementation"]): r["script"] for r in results.catalogue}
        own, settings = list(filter(is_ours, results.summary)), dict[str, list[Row]]()
        makers = {(r["operation"], scripts.get((r["operation"], r["implementation"]))) for r in own}
        makers -= {
            (r["operation"], None) for r in results.catalogue if r["problem"]
        }  # in `settings`
        for source, text in dict.fromkeys(
            (r["source"], r["settings"]) for r in own if r["settings"]
        ):
            settings.setdefault(source, []).append(json_object(text))
        return cls(
            sorted({name for name, script in makers if not script}),
            sorted({script for _, script in makers if script}),
            settings,
        )

    def command(self, device: Row, all_operations: bool = False) -> str:
        """`device` is a row of the environment table."""
        stored = self.settings.get(device["source"]) or [{key: device[key] for key in RECORDED}]
        overrides = {
            k: v for each in reversed(stored) for k, v in each.get("overrides", {}).items()
        }
        config = {
            "operations": None if all_operations else self.operations,
            "scripts": self.scripts or None,
            "devices": [device["kind"]],
            **stored[0],
            "tag": model_and_tag(device["device"])[1] or None,
            "overrides": overrides or None,
        }
        given = [f"{key}={_typed(value)}" for key, value in config.items() if value is not None]
        return shlex.join(["kernelsweep", "run", "--forceall", "--config", *given])


def project_files(catalogue: Iterable[Row]) -> dict[str, str]:
    """Each text by its path. Tables may be anybody's, so no path may lead elsewhere."""
    files = (each for row in catalogue for each in json_object(row["files"]).items())
    return {
        name: text
        for name, text in reversed(list(files))
        if not name.startswith("/") and ".." not in PurePosixPath(name).parts
    }


def _typed(value: Any) -> str:
    if isinstance(value, list) and all(re.fullmatch(r"[A-Za-z][\w./-]*", each) for each in value):
        return f"[{','.join(value)}]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
