"""A run with `--directory` works in another folder, and keeps the project's kernels and config."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernelsweep.config.settings import Settings, read_settings
from kernelsweep.core.paths import CONFIG

KERNELS = "kernels"


def read_project(overrides: Mapping[str, Any], project: Path) -> Settings:
    """The kernels and the config of the working directory, or if it has neither, the project's."""
    if Path(KERNELS).is_dir() or CONFIG.exists() or project == Path.cwd():
        return read_settings(overrides)
    return _relative_to(project, read_settings(overrides, project / CONFIG))


def _relative_to(project: Path, settings: Settings) -> Settings:
    def moved(typed: Any) -> Any:
        if isinstance(typed, dict):
            return {name: moved(each) for name, each in typed.items()}
        return str(project / Path(typed).expanduser()) if isinstance(typed, str) else typed

    def with_files(own: Mapping[str, Any]) -> Any:
        spaces = {
            name: moved(each) if isinstance(each, str) and Path(moved(each)).is_file() else each
            for name, each in own.get("tune", {}).items()
        }
        return {**own, "tune": spaces, "inputs": moved(own.get("inputs", {}))}

    return replace(
        settings,
        kernels=moved(settings.kernels or (KERNELS if (project / KERNELS).is_dir() else None)),
        scripts=list(map(moved, settings.scripts)),
        imports=list(map(moved, settings.imports)),
        compare_to=moved(settings.compare_to),
        overrides={name: with_files(own) for name, own in settings.overrides.items()},
    )
