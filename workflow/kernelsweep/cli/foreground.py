"""`check` and `compare --against` on each device, with a line for each row. Nothing is stored."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from kernelsweep.bench.executor import Executor, open_executor
from kernelsweep.bench.locks import Use
from kernelsweep.config.selection import selected_implementations
from kernelsweep.config.settings import read_settings
from kernelsweep.config.targets import Target
from kernelsweep.frontends.pytorch.source import operation_of
from kernelsweep.pipeline.run import Run, resolve_run
from kernelsweep.pipeline.stages.verdict import fault_lines
from kernelsweep.results.analysis.comparison import Change, Comparison
from kernelsweep.tuning.verification import Verification, Verified

if TYPE_CHECKING:
    from kernelsweep.tuning.against import Gate


def verify(overrides: Mapping[str, Any]) -> list[Verified]:
    run, results = resolve_run(read_settings(overrides)), []
    for target, executor in _executors(run, Use.UNTIMED):
        for name in run.operation_names:
            verification = Verification(executor, target.label, run.settings, run.operation(name))
            for each in chain(
                verification.on_device(), [] if run.has_gpu else verification.compiled()
            ):
                results.append(each)
                print(_line(each), flush=True)
    return results


def compare_against(
    revision: str, overrides: Mapping[str, Any], threshold: float, seconds: float
) -> Comparison:
    from kernelsweep.tuning.against import Gate  # SciPy's statistics take a while
    from kernelsweep.tuning.revision import open_revision

    # On a busy CPU, threads that spin at a barrier make any kernel take a whole time slice.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    changes = []
    with open_revision(revision, overrides) as earlier:
        run = resolve_run(read_settings(overrides))
        for target, executor in _executors(run, Use.TIMED):
            gate = Gate(executor, target.label, run.settings, earlier, threshold, seconds)
            for change in (c for name in run.operation_names for c in _changes(gate, run, name)):
                changes.append(change)
                place = "{operation} {implementation} at {size}".format_map(change.row)
                print(f"{place}: {change.verdict}", file=sys.stderr, flush=True)
    declared = [
        each
        for n in run.operation_names
        for each in selected_implementations(run.settings, run.operation(n))
    ]
    kinds = {target.kind for target in run.targets}
    left_out = sum(kinds.isdisjoint(each.kinds) for each in declared)
    return Comparison(changes, threshold, in_turns=True, left_out=left_out)


def _changes(gate: "Gate", run: Run, name: str) -> Iterator[Change]:
    """A PyTorch problem gets the old version of each candidate as a further candidate."""
    if name not in run.problems:
        return gate.changes(run.operation(name))
    files = run.problem_files(name)
    candidates, partners = dict(files.candidates), dict[str, str | None]()
    for today, file in files.candidates.items():
        partners[today] = today if (old := gate.earlier.version_of(Path(file))) else None
        if old and old != Path(file):
            partners[today] = former = f"{today} as it was"
            candidates[former] = str(old)
    return gate.changes_within(operation_of(replace(files, candidates=candidates)), partners)


def _executors(run: Run, use: Use) -> Iterator[tuple[Target, Executor]]:
    for target in run.targets:
        with open_executor(target.candidates(), run.cores, run.settings.timeout, use) as executor:
            yield target, executor


def _line(result: Verified) -> str:
    first = result.outcomes[0]
    place = f"{first.operation} {first.implementation} at {first.size}"
    if result.failures:
        return f"{place}: {len(result.failures)} of {len(result.outcomes)} FAILED"
    if not result.passes:
        return f"{place}: skipped: {first.trial.message}"
    return f"{place}: {len(result.passes)} {'compiled' if first.check == 'compile' else 'right'}"


def tally(results: Sequence[Verified]) -> str:
    failures = [each.to_row() for result in results for each in result.failures]
    passes = [each for result in results for each in result.passes]
    compiled = sum(each.check == "compile" for each in passes)
    skipped = sum(len(result.outcomes) for result in results) - len(passes) - len(failures)
    counts = f"{len(passes) - compiled} right, {len(failures)} failed, {skipped} skipped"
    counts += f", {compiled} compiled but not run, as no GPU was used" * bool(compiled)
    nothing = " Nothing was checked." * (not passes and not failures)
    return "\n".join(["", *fault_lines(failures), f"{counts}.{nothing}"])


def json_text(results: Sequence[Verified]) -> str:
    rows = [{"device": r.device} | each.to_row() for r in results for each in r.outcomes]
    return to_json(rows, indent=1, inf_nan_mode="null").decode() + "\n"
