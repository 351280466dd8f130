"""The winners as a table: for a terminal, a program, a pull request or a paper."""

import json
import re
import shlex
from collections.abc import Sequence

from kernelsweep.core.records import Row
from kernelsweep.report import formats
from kernelsweep.report.terminal import NUMBERS, Columns
from kernelsweep.results.analysis import standings
from kernelsweep.results.analysis.correctness import first_line, is_unverified
from kernelsweep.results.analysis.results import flags_of, json_object
from kernelsweep.results.analysis.standings import Contest
from kernelsweep.results.analysis.sweeps import SweepResults

MOST_ROWS, MOST_LOSSES = 24, 10  # in a terminal
LATEX = {
    **{letter: "\\" + letter for letter in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"},
    **{"×": r"$\times$", "µ": r"$\mu$", "–": "--"},
}

Entry = tuple[Contest, Row]


def winners(contests: Sequence[Contest]) -> list[Entry]:
    return [(contest, contest.winner) for contest in contests if contest.winner]


def everyone(contests: Sequence[Contest]) -> list[Entry]:
    """At each size the fastest first, and last those without a time."""
    return [
        (contest, row)
        for contest in contests
        for row in sorted(contest.rows, key=lambda row: (not row["time_us"], row["time_us"] or 0))
    ]


def overview(contests: Sequence[Contest]) -> tuple[Columns, list[str]]:
    """What matters in a terminal: a table, and the lines below it."""
    entries, lines = winners(contests), []
    if len(entries) > MOST_ROWS:
        entries = winners([lead.shown for lead in standings.leads(contests)])
        lines = ["Each operation's largest size; `kernelsweep show OPERATION` has them all."]
    return columns(entries), lines + notes(contests) + losses(contests)


def columns(entries: Sequence[Entry]) -> Columns:
    """Without those that would be empty."""
    rows = [_cells(*entry) for entry in entries]
    table = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    if len(set(table.get("Device", ()))) == 1:
        del table["Device"]
    return {name: cells for name, cells in table.items() if any(cells)}


def _cells(contest: Contest, row: Row) -> dict[str, str]:
    ratio = contest.speedup_of(row) if row["time_us"] and row is not contest.baseline else None
    remarks = ["not ranked" if row["rival"] is False else "baseline"] * (row["kind"] == "baseline")
    remarks += ["tie"] * bool(ratio and contest.verdict_of(row) == "same")
    remarks += ["not verified"] * is_unverified(row) + [f for f in flags_of(row) if f != "warm"]
    remarks += [] if row["time_us"] else [f"{row['status']}: {first_line(row['message'])}"]
    cells = {
        "Device": contest.source,
        "Operation": contest.operation,
        "Size": contest.size,
        "Implementation": row["implementation"],
        "Configuration": formats.settings(row["config"]) if row["time_us"] else "",
        "Time": row["time_us"] and formats.duration(row["time_us"]),
        "Speed-up": ratio and formats.times(ratio) + "*" * bool(contest.skipped_rivals),
        "Over": ratio and contest.baseline and contest.baseline["implementation"],
        "Of limit": row["limit_fraction"] and formats.percent(row["limit_fraction"]),
        "Note": ", ".join(remarks),
    }
    return {name: formats.shorten(cell or "", 200) for name, cell in cells.items()}


def skipped_rival_lines(contests: Sequence[Contest]) -> list[str]:
    reasons: dict[str, dict[str, None]] = {}
    for row in (row for each in contests if each.winner for row in each.skipped_rivals):
        reasons.setdefault(first_line(row["message"]), {})[row["implementation"]] = None
    return [f"Not against {', '.join(names)}: {why}" for why, names in reasons.items()]


def notes(contests: Sequence[Contest]) -> list[str]:
    """What a reader must know of the ratios."""
    lines = [f"* {line}" for line in skipped_rival_lines(contests)]
    for each in (each for each in contests if each.winner and each.unranked_leader):
        assert each.winner and each.unranked_leader
        ratio = formats.times(each.unranked_leader["time_us"] / each.winner["time_us"])
        rival = each.unranked_leader["implementation"]
        lines.append(
            f"{each.operation} at {each.size} would be {ratio} over {rival}, which is not ranked."
        )
    return lines


def losses(contests: Sequence[Contest]) -> list[str]:
    lost = sorted((c for c in contests if c.verdict == "slower"), key=lambda c: c.speedup or 0)
    lines = []
    for each in lost[:MOST_LOSSES]:
        assert each.winner and each.baseline
        name, rival = each.winner["implementation"], each.baseline["implementation"]
        values = [f"{k}={v}" for k, v in json_object(each.winner["config"]).items()]
        command = ["kernelsweep", "try", each.operation, name, *values, f"--size={each.size}"]
        lines.append(
            f"SLOWER {each.operation} {name} at {each.size}: {formats.times(each.speedup)} "
            f"over {rival}\n  To repeat it: {shlex.join(command)}"
        )
    return lines + [f"... and {len(lost) - MOST_LOSSES} more."] * (len(lost) > MOST_LOSSES)


def parameter_lines(sweeps: Sequence[SweepResults]) -> list[str]:
    lines = [
        f"  {sweep.implementation} at {sweep.contest.size} "
        f"(slowest over fastest {formats.times(sweep.span)}): "
        + ", ".join(f"{name} {formats.percent(share)}" for name, share in sweep.importance.items())
        for sweep in sweeps
        if sweep.importance
    ]
    return ["The share of the variance in time that each parameter explains:"] * bool(lines) + lines


def as_json(entries: Sequence[Entry]) -> str:
    kept = "device origin operation size implementation kind status time_us spread limit_fraction"
    records = [
        {name: row[name] for name in kept.split()}
        | {name: json_object(row[name]) for name in ("dimensions", "config")}
        | {
            "winner": row is contest.winner,
            "speedup": contest.speedup_of(row) if row["time_us"] else None,
            "baseline": contest.baseline and contest.baseline["implementation"],
            "skipped_rivals": [each["implementation"] for each in contest.skipped_rivals],
            "flags": flags_of(row),
            "message": row["message"],
        }
        for contest, row in entries
    ]
    return json.dumps(records, indent=1, ensure_ascii=False)


def as_markdown(table: Columns, lines: Sequence[str]) -> str:
    rows = (map(formats.markdown, row) for row in zip(*table.values(), strict=True))
    text = formats.markdown_table(list(table), rows, NUMBERS)
    return "\n\n".join([text, *map(formats.markdown, lines)])


def as_latex(table: Columns, lines: Sequence[str]) -> str:
    """For the package booktabs."""

    def escaped(text: str) -> str:
        return re.sub(r"\s", " ", text).translate(str.maketrans(LATEX))

    head, *body = (
        " & ".join(map(escaped, row)) + r" \\"
        for row in (table, *zip(*table.values(), strict=True))
    )
    alignment = "".join("r" if heading in NUMBERS else "l" for heading in table)
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    below = (rf"\par {escaped(line)}" for line in lines)
    return "\n".join([*tabular, r"\bottomrule", r"\end{tabular}", *below])
