"""The report's folder: its pages and plots, and the removal of those that an earlier build left."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from kernelsweep.analysis import correctness, noise, results, standings, sweeps
from kernelsweep.device import UNITS
from kernelsweep.files import atomic, read_json, write_json
from kernelsweep.report import changes, formats
from kernelsweep.report.figures import Figure
from kernelsweep.report.highlight import highlight
from kernelsweep.report.plots import draw_changed
from kernelsweep.report.prose import prose

ENTRY = "index.html"
MANIFEST = ".files.json"


@dataclass(frozen=True)
class Image:
    stem: str  # of an SVG and a PDF
    width: int
    height: int


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("kernelsweep.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (
        *(formats.anything, formats.capacity, formats.change, formats.duration, formats.energy),
        *(formats.macros, formats.percent, formats.plural, formats.quantity, formats.scientific),
        *(formats.settings, formats.slug, formats.throughput, formats.times),
        *(standings.rate, standings.tuning_gain, standings.tuning_verdict),
        *(correctness.first_line, correctness.share_of_limit),
        *(results.flags_of, results.json_object, highlight, prose),
        *(changes.headline, changes.note, changes.tally),
        *(formats.heading, formats.significant, sweeps.objectives_of, results.filled_columns),
    )
    environment.filters.update({each.__name__: each for each in filters}, number=formats.count)
    environment.tests.update(unverified=correctness.is_unverified, ours=results.is_ours)
    environment.globals.update(units=UNITS, repeatability=noise.REPEATABILITY)
    return environment


class Site:
    def __init__(self, folder: Path, **shared: Any) -> None:
        self.folder = folder
        self.shared = shared  # what every page knows
        self.files: set[str] = set()
        self._figures: dict[Path, Figure] = {}
        self._pages: dict[str, str] = {}

    def claim(self, name: str) -> Path:
        self.files.add(name)
        return self.folder / name

    def plot(self, name: str, figure: Figure | None) -> Image | None:
        if figure is None:
            return None
        stem = f"plots/{name}"
        self._figures[self.claim(f"{stem}.svg")] = figure
        self.claim(f"{stem}.pdf")
        return Image(stem, round(figure.width * 96), round(figure.height * 96))

    def page(self, name: str, template: str, /, **context: Any) -> None:
        self.claim(name)
        place = dict(root="../" * name.count("/"), here=name)
        self._pages[name] = templates().get_template(template).render(self.shared | place | context)

    def finish(self, cores: int) -> None:
        """The entry page comes last: where it is new, all that it links to is there."""
        for static in Path(__file__).with_name("static").iterdir():
            _write(self.claim(f"static/{static.name}"), static.read_bytes())
        draw_changed(self._figures, cores)
        for name in self._pages.keys() - {ENTRY}:
            _write(self.folder / name, self._pages[name].encode())
        self._remove_leftovers()
        _write(self.folder / ENTRY, self._pages[ENTRY].encode())

    def _remove_leftovers(self) -> None:
        """Only files that a build made: whatever else is in the folder is the user's."""
        manifest, inside = self.folder / MANIFEST, self.folder.resolve()
        try:
            earlier = set(read_json(manifest))
        except (FileNotFoundError, ValueError):
            earlier = set()
        for name in earlier - self.files:
            if (path := (self.folder / name).resolve()).is_relative_to(inside):
                path.unlink(missing_ok=True)
        write_json(manifest, sorted(self.files))


def _write(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)
