"""The closing lines of a run. Jobs leave them in a file, to come after Snakemake's own."""

import atexit
import sys
from contextlib import suppress
from pathlib import Path


def _file(run_file: Path) -> Path:
    return run_file.with_suffix(".closing")


def collect(run_file: Path) -> None:
    """Print, when this process ends, what jobs have said by then."""
    file = _file(run_file)
    file.write_text("")

    def show() -> None:
        with suppress(FileNotFoundError):
            said = file.read_text(encoding="utf-8").splitlines()
            print(
                "", *dict.fromkeys(said), sep="\n", file=sys.stderr
            )  # each target gives a verdict
            file.unlink()

    atexit.register(show)


def say(run_file: Path, lines: list[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    try:
        with _file(run_file).open("r+", encoding="utf-8") as file:
            file.seek(0, 2)
            file.write(text)
    except OSError:  # nobody collects them, or the disk is full
        print(text, end="", file=sys.stderr)
