"""`kernelsweep init` and `kernelsweep new`: a project, and an operation in it."""

import re
import shutil
from pathlib import Path
from typing import Annotated

import typer

from kernelsweep.core.errors import InputError
from kernelsweep.core.files import atomic
from kernelsweep.core.paths import CONFIG, SHIPPED

STARTER = Path(__file__).with_name("starter")
PROFILE = Path("profiles/default/config.yaml")
PROJECT_FILES = {
    Path("Snakefile"): STARTER / "project/Snakefile",
    CONFIG: STARTER / "project/config.yaml",
    PROFILE: SHIPPED / PROFILE,
    Path(".gitignore"): STARTER / "project/gitignore",
}
OPERATION_NAME = r"[A-Za-z0-9][\w-]{0,99}"


def init(
    folder: Annotated[Path, typer.Argument(help="Where; it need not exist yet.")] = Path(),
) -> None:
    """Start a project of your own. Files that exist are left as they are."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    (folder / "kernels").mkdir(parents=True, exist_ok=True)
    for name, original in PROJECT_FILES.items():
        if (folder / name).exists():
            print(f"Kept {folder / name}, which exists already")
        else:
            _copy(original, folder / name)
    there = "" if folder.samefile(".") else f"in {folder}, "
    print(f"Next, {there}add an operation with: kernelsweep new NAME")


def new(name: Annotated[str, typer.Argument(help="Of the operation and its folder.")]) -> None:
    """Write a small operation that already runs, on a GPU or a CPU, to edit into yours."""
    from kernelsweep.config.settings import read_settings

    if not re.fullmatch(OPERATION_NAME, name):
        raise InputError(f"{name!r} cannot name an operation; use letters, digits, _ and -")
    if name.casefold() == "include":
        raise InputError("kernels/include is for shared headers; choose another name")
    kernels = Path(read_settings().kernels or "kernels").expanduser()
    for existing in kernels.glob("*"):
        if existing.name.casefold() == name.casefold():
            raise InputError(f"{existing} exists already")
    # The declaration comes last, since that is what makes the folder an operation.
    for file in ("plain.cu", "openmp.c", "operation.py"):
        _copy(STARTER / "operation" / file, kernels / name / file)
    print(f"Next, edit them, and run: kernelsweep try {name}")


def _copy(original: Path, target: Path) -> None:
    with atomic(target) as partial:
        shutil.copyfile(original, partial)
    print(f"Wrote {target}")
