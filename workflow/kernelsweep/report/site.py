"""A report's pages and plots, built in a scratch folder and then moved into place."""

import inspect
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelsweep.core.device import UNITS
from kernelsweep.core.files import digest
from kernelsweep.core.imports import hidden, lasting
from kernelsweep.core.records import plural
from kernelsweep.report import changes, formats, winners
from kernelsweep.report.figures import MOST_CELLS, WIDTH, Figure
from kernelsweep.results.analysis import correctness, noise, results, standings, sweeps
from kernelsweep.results.ownership import OwnFiles

ENTRY = "index.html"
FIGURES_PER_PROCESS = 4


@dataclass(frozen=True)
class Image:
    stem: str  # of an SVG and a PDF
    width: int
    height: int


@cache
def templates() -> Environment:
    """The functions that analyse and format rows are the templates' filters."""
    environment = Environment(
        loader=PackageLoader("kernelsweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for module in (changes, correctness, formats, results, standings, sweeps):
        environment.filters.update(inspect.getmembers(module, inspect.isroutine))
    environment.filters.update(skipped_rival_lines=winners.skipped_rival_lines, plural=plural)
    environment.tests.update(unverified=correctness.is_unverified, ours=results.is_ours)
    environment.globals.update(units=UNITS, repeatability=noise.REPEATABILITY)
    return environment


class StaticSite:
    def __init__(self, folder: Path, **shared: Any) -> None:
        self.folder = folder
        self.shared = shared  # what every page knows
        self.files: set[str] = set()
        self.figures: dict[str, Figure] = {}

    def claim(self, name: str) -> Path:
        self.files.add(name)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def plot(self, name: str, figure: Figure | None) -> Image | None:
        if figure is None:
            return None
        stem = f"plots/{name}"
        self.figures[stem] = figure
        self.claim(f"{stem}.svg")
        self.claim(f"{stem}.pdf")
        return Image(stem, round(WIDTH * 96), round(figure.height * 96))

    def page(self, name: str, template: str, /, **context: Any) -> None:
        place = dict(root="../" * name.count("/"), here=name)
        text = templates().get_template(template).render(self.shared | place | context)
        self.claim(name).write_bytes(text.encode())

    def finish(self, reports: OwnFiles, cores: int) -> None:
        """A plot that `reports` already has is not drawn again."""
        for static in Path(__file__).with_name("static").iterdir():
            shutil.copyfile(static, self.claim(f"static/{static.name}"))
        earlier, jobs = reports.names(), []
        for stem, figure in self.figures.items():
            svg, pdf = f"{stem}.svg", f"{stem}.pdf"
            # Each file names the content that it shows, so no separate record can go stale.
            identifier = digest(figure, _drawing_code())
            is_whole = all(name in earlier and reports.is_ours(name) for name in (svg, pdf))
            if is_whole and identifier.encode() in (reports.folder / svg).read_bytes():
                for name in (svg, pdf):
                    shutil.copyfile(reports.folder / name, self.folder / name)
            else:
                jobs.append((figure, self.folder / svg, identifier))
        if jobs:
            _draw(jobs, min(cores, len(jobs) // FIGURES_PER_PROCESS))

    def install(self, reports: OwnFiles) -> None:
        """The entry page comes last: where it is new, all that it links to is there."""
        reports.copy_from(self.folder, [*sorted(self.files - {ENTRY}), ENTRY])
        for name in reports.names() - self.files:
            if not name.endswith(".zip") and reports.is_ours(name):  # the archive is no leftover
                reports.remove(name)
        reports.remove_names_only()


def _draw(jobs: list[tuple[Figure, Path, str]], processes: int) -> None:
    # Seaborn would import SciPy's statistics, which no plot of ours needs.
    with lasting(), hidden("scipy"):
        from kernelsweep.report.drawing import draw

    if processes < 2:
        for job in jobs:
            draw(*job)
        return
    # Forked, so that seaborn is imported once and not in every process.
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        list(pool.map(draw, *zip(*jobs, strict=True)))


@cache
def _drawing_code() -> str:
    texts = [Path(__file__).with_name(name).read_bytes() for name in ("drawing.py", "formats.py")]
    return digest(texts, WIDTH, MOST_CELLS, version("seaborn"), version("matplotlib"))
