"""The sweeps and finals of one problem, and what `judge` says of them."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from kernelsweep.backends.build import cache_folder
from kernelsweep.bench.executor import Entry, Executor, open_executor
from kernelsweep.bench.task import Problem, source_for
from kernelsweep.config.problems import ProblemFiles
from kernelsweep.config.settings import Settings
from kernelsweep.config.targets import Target, resolve_targets
from kernelsweep.core.errors import NO_REFERENCE, REPEAT, InputError, TrialError
from kernelsweep.core.files import atomic, digest, read_json, read_text, write_json
from kernelsweep.core.machine import allowed_cores
from kernelsweep.core.records import FAULTY, Row, Status, assignments, speedup_over
from kernelsweep.declaration.operation import Operation
from kernelsweep.declaration.space import configurations
from kernelsweep.frontends.pytorch import texts
from kernelsweep.frontends.pytorch.operation import COMPILED, EAGER
from kernelsweep.frontends.pytorch.source import operation_of
from kernelsweep.pipeline.keys import VERSIONS
from kernelsweep.pipeline.stages.derived_columns import rank
from kernelsweep.pipeline.stages.environment import described
from kernelsweep.report import formats, terminal
from kernelsweep.results import faults
from kernelsweep.results.analysis.results import flags_of, group, json_object
from kernelsweep.results.tables import as_arrow
from kernelsweep.search.objectives import goal_for
from kernelsweep.search.strategies import search_for
from kernelsweep.tuning.assessment import Assessment
from kernelsweep.tuning.checks import Checks
from kernelsweep.tuning.final import run_final
from kernelsweep.tuning.journal import Journal
from kernelsweep.tuning.sweep import Sweeper

WITHOUT_GRAPHS = "The ratios of an uncaptured row come from these times, taken without a graph:"


@dataclass(frozen=True)
class Verdict:
    files: ProblemFiles
    heading: str
    rows: list[Row]  # of the summary
    failures: list[Row]  # of all trials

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


def judge(files: ProblemFiles, settings: Settings) -> Verdict:
    operation, (target,) = operation_of(files), resolve_targets(settings.devices)
    cores, rows, failures = allowed_cores(settings.cores), list[Row](), list[Row]()
    with open_executor(target.candidates(), cores, settings.timeout) as executor:
        ceilings, words = _ceilings(executor, target), ""
        assessment = Assessment(goal_for(operation, settings.objective), executor)
        checks, how = Checks.of(executor, operation, settings.seed), search_for(settings)
        for case in operation.cases("default", target.kind):
            problem = Problem(source_for(operation), case, settings.seed)
            words = _begin(executor, operation, problem)
            sweeps, trials = {}, []
            for name, each in operation.implementations.items():
                _say(f"{name} at {case.label}")
                sweeps[name] = Sweeper(assessment, problem, each, Journal(None)).run(how)
                trials += sweeps[name].outcomes(operation.name, case.label, name)
            _say(f"the final at {case.label}")
            known = faults.found_in({"trials": failures})
            baselines = operation.baselines_on(target.kind)
            final = run_final(
                assessment, problem, sweeps, baselines, checks, settings.finalists, known
            )
            rows += [each.to_row() for each in final.kernels + final.baselines]
            found = (each.to_row() for each in [*trials, *final.overturned])
            failures += [row for row in found if row["status"] in FAULTY]
    _say("")
    for row in rows:
        row.update(device=target.label, origin="measured")
    rank(rows, {target.label: ceilings})
    heading = f"{files.name} on {ceilings['name']}. {words}"
    return Verdict(files, heading, as_arrow("summary", rows).to_pylist(), failures)


def _begin(executor: Executor, operation: Operation, problem: Problem) -> str:
    """Start the builds, and see that the problem runs. Returns what it says of its tolerance."""
    _say("the problem")
    candidates = operation.implementations.values()
    executor.start_ahead(problem, [Entry(e, next(configurations(e, {}))) for e in candidates])
    try:
        return executor.layout(problem, {}).facts["words"]
    except TrialError as fault:
        advice = "; make it smaller with --set" * ("out of memory" in str(fault))
        raise InputError(str(fault).removeprefix(NO_REFERENCE) + advice) from None


def _ceilings(executor: Executor, target: Target) -> Row:
    key = digest(executor.hardware, executor.pool.cores, target.driver, VERSIONS["environment"])
    file = cache_folder() / "ceilings" / f"{key}.json"
    with suppress(OSError, ValueError):
        return read_json(file)
    write_json(file, row := described(executor, target), durable=False)
    return row


def _say(doing: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{doing and 'Judging '}{doing}", end="", file=sys.stderr, flush=True)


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
