"""A comparison in words, and as Markdown for a pull request."""

import statistics
from collections.abc import Sequence

from kernelsweep.core.records import Row, plural
from kernelsweep.report import formats
from kernelsweep.results.analysis import noise
from kernelsweep.results.analysis.comparison import Change, Comparison
from kernelsweep.results.analysis.correctness import first_line, is_unverified
from kernelsweep.results.analysis.results import flags_of, is_measured, measure_again, places
from kernelsweep.results.analysis.sweeps import setting

LONGEST_NAME = 60

_ONE_SIDED = ("only old", "only new")
_UNCHANGED = ("same", "no time")
_NAMES = ("Operation", "Size", "Implementation", "Device")
_NUMBERS = ("Old", "New", "Change", "Interval", "Margin")


def headline(comparison: Comparison) -> str:
    if comparison.regressions:
        return plural(len(comparison.regressions), "regression")
    if comparison.outdated:
        return plural(len(comparison.outdated), "outdated result")
    if comparison.undecided:
        return plural(len(comparison.undecided), "undecided row")
    return "Nothing to compare" if comparison.is_void else "No regression"


def tally(comparison: Comparison) -> str:
    left_out = f"Left out for want of a device: {plural(comparison.left_out, 'implementation')}."
    if comparison.is_void and comparison.in_turns:
        return f"No implementation ran here. {left_out * bool(comparison.left_out)}".strip()
    if comparison.is_void and not comparison.outdated:
        old, new = (", ".join(comparison.devices(side)) or "none" for side in ("old", "new"))
        return f"No row is timed in both runs. Old devices: {old}. New devices: {new}."
    counts = ", ".join(f"{count} {verdict}" for verdict, count in comparison.counts.items())
    if excused := sum(not change.fails for change in comparison.having("slower")):
        counts += f"; the slower rows include {plural(excused, 'baseline')}"
    sentences = [f"{counts}."] + [left_out] * bool(comparison.left_out)
    drifts = [change.drift for change in comparison.changes if change.drift]
    if drifts and abs((drift := statistics.median(drifts)) - 1) > noise.REPEATABILITY:
        sentences.append(f"Unchanged rows have drifted by {formats.change(drift)}.")
    if differing := dict.fromkeys(c for change in comparison.changes for c in change.conditions):
        sentences.append(f"The conditions differ: {'; '.join(differing)}.")
    if comparison.undecided:
        remedy = "raise --seconds" if comparison.in_turns else "use `compare --against`"
        sentences.append(f"Measure again on a quiet machine, or {remedy}.")
    if comparison.outdated:
        sentences.append(measure_again([change.row for change in comparison.outdated]))
    if carried := [change.row for change in comparison.changes if change.carried]:
        sentences.append(f"Outdated, but only carried along: {places(carried)}.")
    return " ".join(sentences)


def note(change: Change) -> str:
    """What helps to explain a verdict."""
    old, new = change.old, change.new
    notes = ["baseline"] if change.row["kind"] == "baseline" else []
    notes.append(change.remark)
    if change.drift and abs(change.drift - 1) > noise.REPEATABILITY:
        notes.append(f"drift {formats.change(change.drift)}")
    if old and new and old["implementation"] != new["implementation"]:
        notes.append(f"was {old['implementation']}")
    if new and (change.verdict == "broken" or new["status"] != "ok"):
        notes.append("not verified" if is_unverified(new) else first_line(new["message"]))
    if old and new and change.verdict == "other problem":
        notes.append(" → ".join(formats.settings(row["dimensions"]) for row in (old, new)))
    if old and new and change.verdict in ("slower", "faster"):
        before, after = (dict(setting(row["config"])) for row in (old, new))
        moved = sorted(name for name in before.keys() & after if before[name] != after[name])
        notes += [f"{name} {before[name]} → {after[name]}" for name in moved]
    for side, row in (("old", old), ("new", new)):
        if row:
            remarks = flags_of(row) + ([] if is_measured(row) else [row["origin"]])
            notes += [f"{side} {remark}".replace("_", " ") for remark in remarks]
    return formats.shorten("; ".join(filter(None, notes)), 200)


def plain_text(comparison: Comparison) -> str:
    """For a terminal, where the last lines stay in view: the worst comes last."""
    changes = sorted(comparison.changes, key=lambda change: (change.fails, -change.rank))
    aligned = []
    for column in zip(*_lines(changes), strict=True):
        pad, width = str.rjust if column[0] in _NUMBERS else str.ljust, max(map(len, column))
        aligned.append([pad(cell, width) for cell in column])
    table = "\n".join("  ".join(cells).rstrip() for cells in zip(*aligned, strict=True))
    return f"{table}\n\n{headline(comparison)}. {tally(comparison)}"


def markdown(comparison: Comparison) -> str:
    """What changed is in view; the rest is folded away."""
    moved = [each for each in comparison.changes if each.verdict not in _ONE_SIDED + _UNCHANGED]
    blocks = [
        f"## Kernel benchmarks: {headline(comparison).lower()}",
        formats.markdown(tally(comparison)),
        _table(moved),
        _folded("On one side only", comparison.having(*_ONE_SIDED)),
        _folded("Unchanged", comparison.having(*_UNCHANGED)),
        f"A change in time counts beyond its margin: {comparison.threshold * 100:g}%"
        + (
            ". Both versions were timed in turns."
            if comparison.in_turns
            else ", or the measured noise where that is larger. A slower baseline is no regression."
        ),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _folded(title: str, changes: Sequence[Change]) -> str:
    if not changes:
        return ""
    return f"<details><summary>{title}: {len(changes)}</summary>\n\n{_table(changes)}\n\n</details>"


def _table(changes: Sequence[Change]) -> str:
    if not changes:
        return ""
    headings, *rows = _lines(changes)
    return formats.markdown_table(headings, map(_marked_up, changes, rows), _NUMBERS)


def device_of(change: Change) -> str:
    return " → ".join(dict.fromkeys(row["device"] for row in (change.old, change.new) if row))


def _lines(changes: Sequence[Change]) -> list[list[str]]:
    """The headings, and the cells of each change."""
    names = {
        heading: formats.shorten_apart(
            [
                device_of(each) if heading == "Device" else each.row[heading.lower()]
                for each in changes
            ],
            LONGEST_NAME,
        )
        for heading in _NAMES
    }
    columns = {
        "Verdict": [each.verdict for each in changes],
        **names,
        "Old": [_outcome(each.old) for each in changes],
        "New": [_outcome(each.new) for each in changes],
        "Change": [formats.change(each.ratio) for each in changes],
        "Interval": [" to ".join(map(formats.change, each.interval or [None])) for each in changes],
        "Margin": [formats.percent(each.margin, 1) for each in changes],
        "Note": list(map(note, changes)),
    }
    if not any(each.interval for each in changes):
        del columns["Interval"]
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def _marked_up(change: Change, cells: list[str]) -> list[str]:
    verdict, *rest = map(formats.markdown, cells)
    return [f"**{verdict}**" if change.fails else verdict, *rest]


def _outcome(row: Row | None) -> str:
    if row is None:
        return formats.MISSING
    return formats.duration(row["time_us"]) if row["time_us"] else str(row["status"])
