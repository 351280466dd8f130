"""Draw the figures whose content has changed, on as many cores as pay."""

import multiprocessing
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.metadata import version
from pathlib import Path

from kernelsweep.core.files import digest
from kernelsweep.report.figures import Figure

FIGURES_PER_PROCESS = 4


def draw_changed(figures: Mapping[Path, Figure], cores: int) -> None:
    """Each file names the content that it shows, so no separate record can go stale."""
    identifiers = {path: digest(figure, _drawing_code()) for path, figure in figures.items()}
    jobs = [
        (figures[path], path, identifier)
        for path, identifier in identifiers.items()
        if not _shows(path, identifier)
    ]
    if not jobs:
        return
    from kernelsweep.report.drawing import draw

    processes = min(cores, len(jobs) // FIGURES_PER_PROCESS)
    if processes < 2:
        for job in jobs:
            draw(*job)
        return
    # Forked, so that seaborn is imported once and not in every process.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        list(pool.map(draw, *zip(*jobs, strict=True)))


def _shows(path: Path, identifier: str) -> bool:
    whole = path.is_file() and path.with_suffix(".pdf").is_file()
    return whole and identifier.encode() in path.read_bytes()


@cache
def _drawing_code() -> str:
    files = ("drawing.py", "canvas.py", "styles.py", "formats.py")
    texts = [Path(__file__).with_name(name).read_bytes() for name in files]
    return digest(texts, version("seaborn"), version("matplotlib"))
