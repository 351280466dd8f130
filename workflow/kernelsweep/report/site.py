"""A report's pages and plots, built in a scratch folder and then moved into place."""

import inspect
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelsweep.core.device import UNITS
from kernelsweep.report import changes, formats, markup
from kernelsweep.report.figures import Figure
from kernelsweep.report.plots import draw_changed
from kernelsweep.results.analysis import correctness, noise, results, standings, sweeps
from kernelsweep.results.ownership import OwnFiles

ENTRY = "index.html"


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
    for module in (changes, correctness, formats, markup, results, standings, sweeps):
        environment.filters.update(inspect.getmembers(module, inspect.isroutine))
    environment.tests.update(unverified=correctness.is_unverified, ours=results.is_ours)
    environment.globals.update(units=UNITS, repeatability=noise.REPEATABILITY)
    return environment


class StaticSite:
    def __init__(self, folder: Path, **shared: Any) -> None:
        self.folder = folder
        self.shared = shared  # what every page knows
        self.files: set[str] = set()
        self._figures: dict[Path, Figure] = {}

    def claim(self, name: str) -> Path:
        self.files.add(name)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def plot(self, name: str, figure: Figure | None) -> Image | None:
        if figure is None:
            return None
        stem = f"plots/{name}"
        self._figures[self.claim(f"{stem}.svg")] = figure
        self.claim(f"{stem}.pdf")
        return Image(stem, round(figure.width * 96), round(figure.height * 96))

    def page(self, name: str, template: str, /, **context: Any) -> None:
        place = dict(root="../" * name.count("/"), here=name)
        text = templates().get_template(template).render(self.shared | place | context)
        self.claim(name).write_bytes(text.encode())

    def finish(self, reports: OwnFiles, cores: int) -> None:
        """A plot that `reports` already has is not drawn again."""
        for static in Path(__file__).with_name("static").iterdir():
            shutil.copyfile(static, self.claim(f"static/{static.name}"))
        for name in self.files & reports.names():
            if name.startswith("plots/") and reports.is_ours(name):
                shutil.copyfile(reports.folder / name, self.folder / name)
        draw_changed(self._figures, cores)

    def install(self, reports: OwnFiles) -> None:
        """The entry page comes last: where it is new, all that it links to is there."""
        reports.copy_from(self.folder, [*sorted(self.files - {ENTRY}), ENTRY])
        for name in reports.names() - self.files:
            if not name.endswith(".zip") and reports.is_ours(name):  # the archive is no leftover
                reports.remove(name)
        reports.remove_names_only()
