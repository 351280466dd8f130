"""An operation's pages: its results with the command that repeats them, tuning and sources."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kernelsweep.core.columns import TABLES
from kernelsweep.core.files import digest
from kernelsweep.core.records import Row
from kernelsweep.report import figures
from kernelsweep.report.figures import Styles, styles_of
from kernelsweep.report.formats import slug
from kernelsweep.report.recipe import RECORDED, Recipe, project_files
from kernelsweep.report.site import StaticSite
from kernelsweep.results.analysis import correctness, standings
from kernelsweep.results.analysis.regret import Regret
from kernelsweep.results.analysis.results import (
    Results,
    filled_columns,
    group,
    group_by,
    is_ours,
    json_object,
)
from kernelsweep.results.analysis.standings import Contest
from kernelsweep.results.analysis.sweeps import SweepResults, find_sweeps

# What Kernel Tuner records of its own work. It stays in the tables, but says nothing of a kernel.
_BOOKKEEPING = {
    f"{step}_time" for step in ("compile", "verification", "benchmark", "strategy", "framework")
} | {"timestamp"}


@dataclass(frozen=True)
class Listing:
    """A main source file, with those who use it and the pages of the files that it includes."""

    name: str
    text: str
    users: list[str]
    includes: dict[str, str]


def add_operation(site: StaticSite, name: str, results: Results) -> None:
    styles = styles_of(results)
    contests = standings.find_contests(results)
    for contest in contests:
        contest.rows.sort(key=lambda row: list(styles).index(row["implementation"]))
    sweeps = find_sweeps(contests, results.trials)
    by_source = standings.by_source(contests)
    carried = bool(results.catalogue) and all(row["selected"] is False for row in results.catalogue)
    measured_on = [
        _as_measured(row, results.history) if carried else row
        for row in results.environment
        if is_ours(row) and row["source"] in by_source
    ]
    run = site.shared["run"] | dict(smoke=any(row["suite"] == "smoke" for row in measured_on))
    shared = dict(name=name, styles=styles, has_tuning=bool(sweeps), run=run)
    site.page(
        f"operations/{slug(name)}.html",
        "operation.html",
        **shared,
        definition=next((row["definition"] for row in results.catalogue if row["definition"]), ""),
        declared={row["implementation"]: row for row in results.catalogue if row["implementation"]},
        ran={row["implementation"] for row in results.summary},
        failures=correctness.failures(correctness.outcomes(results)),
        devices=[_results_on(site, own, results, styles) for own in by_source.values()],
        listings=_listings(site, results.catalogue),
        declaration={
            path: _source_page(site, path, text)
            for path, text in sorted(project_files(results.catalogue).items())
            if path.endswith(".py") and text.strip()
        },
        recipe=Recipe.of(results),
        measured_on=measured_on,
        carried=carried,
        histories=list(_histories(site, name, results.history)),
    )
    if sweeps:
        groups = group_by(sweeps, lambda sweep: sweep.contest.source)
        devices = [_tuning_on(site, own, styles) for own in groups.values()]
        site.page(f"tuning/{slug(name)}.html", "tuning.html", **shared, devices=devices)


def _as_measured(device: Row, history: list[Row]) -> Row:
    """The environment table has the last run's settings, which an older result need not share."""
    state = next((r for r in history if r["current"] and r["source"] == device["source"]), {})
    return device | {name: state.get(name) for name in (*RECORDED, "commit")}


def _plot_stem(operation: str, source: str) -> str:
    return f"operations/{slug(operation)}/{slug(source)}"


def _histories(site: StaticSite, name: str, history: list[Row]) -> Iterator[Row]:
    """Of the devices that have more than one state. A state without a date counts as oldest."""
    for source, rows in group(history, "source").items():
        dated = sorted(group(rows, "state").values(), key=lambda own: own[0]["measured_at"] or "")
        states = [{row["size"]: row for row in own} for own in dated]
        if len(states) > 1:
            sizes = list(dict.fromkeys(size for state in states for size in state))
            image = site.plot(f"{_plot_stem(name, source)}-history", figures.history(states))
            yield dict(source=source, states=states, sizes=sizes, image=image)


def _results_on(site: StaticSite, contests: list[Contest], results: Results, styles: Styles) -> Row:
    first, largest = contests[0], standings.largest(contests)
    work = standings.work_of(contests)
    unit = figures.rate_unit(contests, work)
    stem = _plot_stem(first.operation, first.source)

    def here(rows: list[Row]) -> list[Row]:
        return [row for row in rows if row["source"] == first.source]

    return dict(
        source=first.source,
        contests=contests,
        largest=largest,
        work=work,
        unit=unit,
        bars=site.plot(
            f"{stem}-implementations", figures.implementations(largest, work, unit, styles)
        ),
        rates=site.plot(f"{stem}-rates", figures.rate_over_size(contests, work, styles)),
        energy=site.plot(f"{stem}-energy", figures.energy(largest, styles)),
        metrics=_metrics("summary", [row for contest in contests for row in contest.rows]),
        profiles=here(results.profiles),
        regret=Regret.of(here(results.shapes), here(results.choosers)),
    )


def _tuning_on(site: StaticSite, sweeps: list[SweepResults], styles: Styles) -> Row:
    first = sweeps[0].contest
    stem = _plot_stem(first.operation, first.source)
    in_order = sorted(sweeps, key=lambda sweep: list(styles).index(sweep.implementation))
    mapped = _most_telling([sweep for sweep in sweeps if len(sweep.importance) > 1])
    fronts = [sweep for sweep in sweeps if sweep.front]
    traded, leading = _most_telling(fronts), _most_telling(sweeps)
    return dict(
        source=first.source,
        sweeps=sweeps,
        by_implementation=group_by(in_order, lambda sweep: sweep.implementation),
        spread=site.plot(f"{stem}-spread", figures.spread(sweeps, styles)),
        mapped=mapped,
        heat_map=site.plot(f"{stem}-heat-map", figures.heat_map(mapped)),
        fronts=fronts,
        traded=traded,
        leading=leading,
        metrics=_metrics("trials", leading.trials if leading else []),
        pareto=site.plot(f"{stem}-pareto", figures.pareto(traded, styles) if traded else None),
        causes=correctness.causes(
            row for sweep in sweeps for row in sweep.trials if row["status"] != "ok"
        ),
    )


def _most_telling(sweeps: Sequence[SweepResults]) -> SweepResults | None:
    """That of the fastest implementation at the largest size."""
    largest = standings.largest(sweep.contest for sweep in sweeps)
    own = [sweep for sweep in sweeps if sweep.contest is largest and sweep.times]
    return min(own, key=lambda sweep: min(sweep.times.values()), default=None)


def _listings(site: StaticSite, catalogue: list[Row]) -> list[Listing]:
    listings: dict[tuple[str, str], Listing] = {}
    for row in catalogue:
        if files := list(json_object(row["sources"]).items()):
            listing = listings.setdefault(files[0], Listing(*files[0], [], {}))
            listing.users.append(row["implementation"])
            listing.includes.update(
                {name: _source_page(site, name, text) for name, text in files[1:]}
            )
    return list(listings.values())


def _source_page(site: StaticSite, name: str, text: str) -> str:
    """A header is shown once, however many operations include it."""
    page = f"sources/{slug(name.replace('.', '-'))}-{digest(text)[:8]}.html"
    if page not in site.files:
        site.page(page, "source.html", name=name, text=text)
    return page


def _metrics(table: str, rows: list[Row]) -> list[str]:
    """The users' own columns that these rows fill. Lists, such as raw samples, fit no cell."""
    known = {*TABLES[table], "source", *_BOOKKEEPING}
    own = [name for name in filled_columns(rows) if name not in known]
    return [name for name in own if not any(str(row[name]).startswith("[") for row in rows)]
