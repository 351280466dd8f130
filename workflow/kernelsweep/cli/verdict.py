"""What `judge` says of a problem's candidates."""

import os
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from kernelsweep.config.problems import ProblemFiles
from kernelsweep.core.errors import REPEAT
from kernelsweep.core.files import atomic, read_text
from kernelsweep.core.records import FAULTY, Row, Status, assignments, speedup_over
from kernelsweep.frontends.pytorch import texts
from kernelsweep.frontends.pytorch.operation import COMPILED, EAGER
from kernelsweep.report import formats, terminal
from kernelsweep.results.analysis.results import flags_of, group, json_object
from kernelsweep.results.tables import as_arrow

WITHOUT_GRAPHS = "The ratios of an uncaptured row come from these times, taken without a graph:"


@dataclass
class Verdict:
    files: ProblemFiles
    heading: str
    rows: list[Row]  # of the summary
    failures: list[Row]  # of all trials

    def __post_init__(self) -> None:
        self.rows = as_arrow("summary", self.rows).to_pylist()  # with every column

    @property
    def has_fault(self) -> bool:
        kernels = [row for row in self.rows if row["kind"] == "kernel"]
        return any(row["status"] in FAULTY for row in kernels + self.failures)

    def write(self, path: Path) -> None:
        with atomic(path) as partial:
            partial.write_bytes(to_json(self.rows, indent=1, inf_nan_mode="null") + b"\n")

    def text(self, is_terminal: bool) -> str:
        cells = [_cells(row, own) for own in group(self.rows, "size").values() for row in own]
        table = {name: [each[name] for each in cells] for name in cells[0]}
        if len(set(table["Size"])) == 1:
            del table["Size"]
        shown = terminal.as_text(
            {name: own for name, own in table.items() if any(own)}, is_terminal
        )
        remarks = dict.fromkeys(remark for row in self.rows for remark in self._remarks(row))
        return "\n\n".join([self.heading, shown, *self._without_graphs(), *remarks])

    def _without_graphs(self) -> list[str]:
        """Or the ratios could not be followed from the table."""
        times = [
            f"{row['implementation']} {formats.duration(row['uncaptured_time_us'])}"
            + f" at {row['size']}" * (len({each["size"] for each in self.rows}) > 1)
            for row in self.rows
            if row["uncaptured_time_us"]
        ]
        return [f"{WITHOUT_GRAPHS} {', '.join(times)}."] if times else []

    def _remarks(self, row: Row) -> list[str]:
        name = row["implementation"]
        others = [each for each in self.failures if each["implementation"] == name]
        if row["status"] != Status.OK:
            return [f"{name}: {row['status']}: {row['message'].partition(REPEAT)[0]}"]
        remarks = [f"{name}: {e['status']}: {e['message'].partition(REPEAT)[0]}" for e in others]
        if row["kind"] == "baseline":
            return remarks
        path, config = Path(self.files.candidates[name]), json_object(row["config"])
        lines = [f"{name} launched: {row['kernels']}"] if row["kernels"] else []
        of_problem = texts.constants_of(read_text(Path(self.files.problem)))
        tunable = {n: v for n, v in texts.tunables(read_text(path)).items() if n not in of_problem}
        if config:
            patch = texts.patch(path, os.path.relpath(path), config)
            lines.append(
                f"{name} is fastest with {assignments(config)}"
                + (f":\n{patch}".rstrip() if patch else ", as it is.")
            )
        elif not self.files.tune and tunable:
            lines.append(f"{name} could be tuned with --tune: {assignments(tunable)}")
        return remarks + ["\n".join(lines)] * bool(lines)


def _cells(row: Row, beside: list[Row]) -> dict[str, str]:
    rivals = {each["implementation"]: each for each in beside if each["time_us"]}

    def over(name: str) -> str:
        is_known = row["time_us"] and name in rivals
        return formats.times(speedup_over(rivals[name], row)) if is_known else ""

    return {
        "Size": row["size"],
        "Implementation": row["implementation"],
        "Status": row["status"],
        "Time": formats.duration(row["time_us"]) if row["time_us"] else "",
        "Over eager": over(EAGER),
        "Over compile": over(COMPILED),
        "Of limit": formats.percent(row["limit_fraction"]) if row["limit_fraction"] else "",
        "Note": ", ".join(flag for flag in flags_of(row) if flag != "warm"),
    }
