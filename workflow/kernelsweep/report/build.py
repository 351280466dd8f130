"""From the tables to the whole report, as a folder or as an archive for a static host."""

import json
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

import pandas as pd

from kernelsweep.core.columns import TABLES, Column
from kernelsweep.core.paths import SHIPPED
from kernelsweep.core.records import Row
from kernelsweep.report import figures
from kernelsweep.report.formats import slug
from kernelsweep.report.operation_pages import add_operation
from kernelsweep.report.privacy import cleaned, is_in_code
from kernelsweep.report.recipe import Recipe, project_files
from kernelsweep.report.site import ENTRY, StaticSite
from kernelsweep.results.analysis import correctness, judged, standings
from kernelsweep.results.analysis.comparison import compare
from kernelsweep.results.analysis.results import (
    Results,
    Tables,
    distinct,
    flags_of,
    group,
    is_ours,
    json_object,
    read_tables,
)
from kernelsweep.results.analysis.sides import Side, tables_at
from kernelsweep.results.analysis.standings import Contest
from kernelsweep.results.analysis.sweeps import Race, find_races
from kernelsweep.results.identity import WITHHELD, Identity
from kernelsweep.results.ownership import OwnFiles
from kernelsweep.results.tables import write_table

NO_JEKYLL = ".nojekyll"  # without it, GitHub Pages hides names that start with _
MOST_CSV_ROWS = 100_000  # beyond this, one file would outweigh the rest of the report

_FORMULA_STARTS = ("=", "+", "-", "@")
_EXTRA = "Added by a metric, an observer or an imported file."


def build_report(
    results: Path, reports: Path, compare_to: Path | None = None, cores: int = 1
) -> None:
    earlier = tables_at(compare_to) if compare_to else None
    build_site(read_tables(results), reports, earlier, cores)


def build_site(tables: Tables, folder: Path, earlier: Tables | None = None, cores: int = 1) -> None:
    """`folder` is touched only once it is known that nobody else's file is in the way."""
    reports = OwnFiles(folder)
    with TemporaryDirectory() as scratch:
        site = render(tables, Path(scratch), earlier, is_archive=False)
        site.finish(reports, cores)
        site.install(reports)


def write_archive(
    results: Path, reports: Path, archive: Path, compare_to: Path | None = None, cores: int = 1
) -> list[str]:
    """The site is built again from cleaned tables, so pages, plots and downloads are all clean.
    Returns lines that say what of the project is in it."""
    own = OwnFiles(archive.parent, recognise=_is_packed_report)
    own.require_ours(archive.name)
    measured = read_tables(results)
    identity = Identity.here(partial(is_in_code, measured))
    clean, earlier = (
        {name: cleaned(table, identity) for name, table in tables.items()}
        for tables in (measured, tables_at(compare_to) if compare_to else {})
    )
    if "settings" in clean["summary"]:
        clean["summary"]["settings"] = clean["summary"]["settings"].map(_as_packed, "ignore")
    rows = Results.from_tables(clean)
    with TemporaryDirectory() as scratch:
        site = render(clean, Path(scratch), earlier or None, is_archive=True)
        site.finish(OwnFiles(reports), cores)
        for name, text in project_files(rows.catalogue).items():
            if name not in site.files and not text.startswith(WITHHELD):
                site.claim(name).write_bytes(text.encode())
        # Unlike tar, zip records no owner.
        with (
            own.writing(archive.name) as unfinished,
            ZipFile(unfinished, "w", ZIP_DEFLATED) as packed,
        ):
            for name in sorted(site.files):
                packed.write(site.folder / name, name)
            packed.writestr(NO_JEKYLL, "")
    return _contents(rows.catalogue)


def _as_packed(settings: str) -> str:
    """In the archive, the operations are in `kernels/`."""
    return json.dumps({k: v for k, v in json_object(settings).items() if k != "kernels"})


def _contents(catalogue: list[Row]) -> list[str]:
    files = project_files(catalogue)
    placed = set(files.values())
    for row in catalogue:  # generated and shipped sources, scripts' kernels, outside headers
        own = json_object(row["sources"]) if row["kind"] == "kernel" else {}
        files |= {name: text for name, text in own.items() if text not in placed}
    lists = {
        "Sources packed": [name for name, text in files.items() if not text.startswith(WITHHELD)],
        "Given by name and hash only": [
            n for n, text in files.items() if text.startswith(WITHHELD)
        ],
        "Compiler options packed": distinct(catalogue, "command"),
    }
    return [f"{title}: {'; '.join(sorted(each))}" for title, each in lists.items() if each]


def _is_packed_report(path: Path) -> bool:
    if not is_zipfile(path):
        return False
    with ZipFile(path) as packed:
        names = packed.namelist()
    return "static/report.css" in names and names == [*sorted(names[:-1]), NO_JEKYLL]


def render(tables: Tables, folder: Path, earlier: Tables | None, is_archive: bool) -> StaticSite:
    results = Results.from_tables(tables)
    contests = standings.find_contests(results)
    outcomes = correctness.outcomes(results)
    comparison = None if earlier is None else compare(Side.of(earlier), Side.of(tables))
    races = find_races(tables["strategies"]) if "strategies" in tables else []
    with_winners = list(standings.by_source(each for each in contests if each.winner))
    site = StaticSite(
        folder,
        run=_describe_run(results),
        start=dict(
            folder="this site's folder, or the project's" if is_archive else "the project's folder",
            prefix="uv run " * (Path.cwd() == SHIPPED and not is_archive),
        ),
        sources=results.sources(),
        operations=results.operations(),
        failures=correctness.failures(outcomes),
        comparison=comparison,
        has_devices=len(with_winners) > 1,
        has_strategies=bool(races),
    )
    for name in results.operations():
        add_operation(site, name, results.of(name))
    _add_overview(site, results, contests)
    grids = {source: correctness.records(own) for source, own in group(outcomes, "source").items()}
    site.page("correctness.html", "correctness.html", grids=grids)
    site.page("method.html", "method.html", devices=results.environment)
    if len(with_winners) > 1:
        _add_devices(site, contests, with_winners)
    if races:
        _add_strategies(site, races)
    if comparison:
        site.page("comparison.html", "comparison.html")
    columns = {name: _add_downloads(site, name, table) for name, table in tables.items()}
    site.page("data.html", "data.html", tables=tables, columns=columns, files=site.files)
    return site


def _describe_run(results: Results) -> Row:
    """What makes a run partial or doubtful, for the top of the pages."""
    own = [row for row in results.summary if is_ours(row)]
    imported = [row for row in results.summary if not is_ours(row)]
    only_imports = bool(imported) and not own  # the machine that read them is beside the point
    devices = [row for row in results.environment if is_ours(row) and not only_imports]
    left_out = {row["operation"] for row in results.catalogue if row["selected"] is False}
    current = [row for row in results.history if row["current"]]
    return dict(
        devices=devices,
        cpu_only=bool(devices) and all(row["kind"] == "cpu" for row in devices),
        smoke=any(row["suite"] == "smoke" for row in [*devices, *current]),
        recipe=Recipe.of(results),
        left_out=[] if only_imports else sorted(left_out - {row["operation"] for row in own}),
        timed=any(row["time_us"] for row in own),
        names=distinct(devices, "name") or distinct(own, "device"),
        published=distinct((row for row in own if row["origin"] == "published"), "source"),
        imported=distinct(imported, "source"),
        flags=Counter(flag for row in own for flag in flags_of(row)),
        unverified=sum(map(correctness.is_unverified, own)),
    )


def _add_overview(site: StaticSite, results: Results, contests: list[Contest]) -> None:
    environments = {row["source"]: row for row in results.environment}
    devices = [
        dict(
            source=source,
            environment=environments.get(source),
            verdicts=Counter(contest.verdict for contest in own if contest.verdict),
            mean_speedup=standings.mean_speedup(own),
            speedups=site.plot(f"overview/{slug(source)}-speedups", figures.speedups(own)),
            roofline=site.plot(
                f"overview/{slug(source)}-roofline", figures.roofline(own, environments.get(source))
            ),
        )
        for source, own in standings.by_source(contests).items()
    ]
    site.page(
        ENTRY,
        ENTRY,
        contests=contests,
        judged=judged.shares(results),
        leads=standings.leads(contests),
        devices=devices,
        trials=correctness.count_standings(filter(is_ours, results.trials)),
        checks=correctness.count_standings(filter(is_ours, results.checks)),
    )


def _add_devices(site: StaticSite, contests: list[Contest], sources: list[str]) -> None:
    side_by_side: dict[tuple[str, str], dict[str, Contest]] = {}
    for contest in sorted(contests, key=lambda contest: contest.operation):
        if contest.winner:
            side_by_side.setdefault((contest.operation, contest.size), {})[contest.source] = contest
    site.page("devices.html", "devices.html", side_by_side=side_by_side, sources=sources)


def _add_strategies(site: StaticSite, races: list[Race]) -> None:
    styles = figures.styles_for(curve.strategy for race in races for curve in race.curves)
    images = [
        site.plot(f"strategies/{slug('-'.join(race.names))}", figures.convergence(race, styles))
        for race in races[: figures.MOST_RACES]
    ]
    site.page("strategies.html", "strategies.html", races=races, images=images, styles=styles)


def _add_downloads(site: StaticSite, name: str, table: pd.DataFrame) -> dict[str, Column]:
    """Returns the columns, for the page that explains them."""
    write_table(site.claim(f"data/{name}.parquet"), name, table)
    if len(table) <= MOST_CSV_ROWS:
        inert = table.rename(columns=_as_text)
        for column in inert.select_dtypes(exclude="number"):
            inert[column] = inert[column].map(_as_text)
        # Without the byte-order mark, Excel reads UTF-8 as a legacy encoding.
        csv = site.claim(f"data/{name}.csv")
        inert.to_csv(csv, index=False, encoding="utf-8-sig", lineterminator="\r\n")
    return {each: TABLES[name].get(each) or _undeclared(table[each]) for each in table.columns}


def _as_text(value: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a cell as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value


def _undeclared(column: pd.Series) -> Column:
    if pd.api.types.is_bool_dtype(column):
        return Column("flag", _EXTRA)
    return Column("real" if pd.api.types.is_numeric_dtype(column) else "text", _EXTRA)
