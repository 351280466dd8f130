"""What `try` remembers in the cache: its last time, and the rivals', which are slow to start."""

from contextlib import suppress

from kernelsweep.backends.build import cache_folder
from kernelsweep.bench.executor import Entry, Executor
from kernelsweep.bench.task import Problem
from kernelsweep.core.files import digest, read_json, write_json
from kernelsweep.core.machine import package_versions
from kernelsweep.core.records import UNCAPTURED, Row, Status, Trial, assignments, has_flag
from kernelsweep.declaration.contenders import Baseline
from kernelsweep.tuning.rivals import sweep_baseline


def comparisons(executor: Executor, problem: Problem, entry: Entry, trial: Trial) -> list[str]:
    """Lines that set a right trial against the rivals and against the last try."""
    assert trial.time_us
    operation, lines, last = problem.operation, [], dict[str, Row]()
    place = str(operation.folder.absolute()), problem.case, executor.device
    file = cache_folder() / "tries" / f"{digest(*place)}.json"
    with suppress(OSError, ValueError):
        last = read_json(file)
    if not isinstance(entry.contender, Baseline):
        capture = not has_flag(trial.extra, UNCAPTURED)
        key = f"rivals {digest(operation.digest, package_versions('numpy', 'torch'), capture)}"
        when = ", timed at an earlier try" * (key in last)
        last[key] = last[key] if key in last else _rivals(executor, problem, capture)
        if timed := {name: row["time_us"] for name, row in last[key].items() if row["time_us"]}:
            name = min(timed, key=timed.__getitem__)
            lines.append(
                f"{timed[name] / trial.time_us:.2f}x over {name} ({timed[name]:,.2f} us{when})"
            )
        lines += [
            f"not against {name}: {row['why']}"
            for name, row in last[key].items()
            if not row["time_us"]
        ]
    if before := last.get(entry.contender.name):
        other = f" with {assignments(before['config'])}" * (before["config"] != entry.config)
        change = trial.time_us / before["time_us"] - 1
        lines.append(f"{change:+.1%} since the last try ({before['time_us']:,.2f} us{other})")
    last[entry.contender.name] = {"time_us": trial.time_us, "config": entry.config}
    with suppress(OSError):
        write_json(file, last, durable=False)
    return lines


def _rivals(executor: Executor, problem: Problem, capture: bool) -> Row:
    rivals = (b for b in problem.operation.baselines_on(executor.hardware.kind) if b.rival)
    trials = {each.name: sweep_baseline(executor, problem, each, capture)[0] for each in rivals}
    return {
        name: {
            "time_us": trial.time_us if trial.status == Status.OK else None,
            "why": f"{trial.status}: {trial.message}".partition("\n")[0],
        }
        for name, trial in trials.items()
    }
