"""`kernelsweep history` and `kernelsweep prune`: the stored states."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from kernelsweep.core.errors import InputError
from kernelsweep.core.paths import RESULTS
from kernelsweep.core.records import assignments

if TYPE_CHECKING:
    from kernelsweep.results.history import State


def history(operation: Annotated[str, typer.Argument(help="Its name.")]) -> None:
    """List the stored states of an operation, oldest first, with the winner at each size."""
    from kernelsweep.config.settings import choose
    from kernelsweep.results.history import (
        adopt_tables,
        current_names,
        distinct_states,
        unadopted_tables,
    )
    from kernelsweep.results.measurements import lock_results

    if unadopted_tables():
        with lock_results():
            adopt_tables()
    if not (states := distinct_states()):
        raise InputError(f"{RESULTS}/ holds no results; run `kernelsweep run` first")
    name = choose("operation", operation, {state.place.operation for state in states})
    for state in (each for each in states if each.place.operation == name):
        print(_heading(state) + " (in the tables)" * (state.name in current_names()))
        width = max((len(winner["size"]) for winner in state.winners), default=0)
        for winner in state.winners:
            outcome = "no kernel was right and timed"
            if "time_us" in winner:
                config = assignments(json.loads(winner["config"]))
                outcome = f"{winner['time_us']:12,.2f} us  {winner['implementation']} {config}"
            print(f"  {winner['size']:{width}}  {outcome}".rstrip())
        print(f"  tables: {state.folder}\n")


def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete old states and their measurements.

    It keeps what the tables hold, and each operation's newest state of every other suite.
    """
    from kernelsweep.results.history import adopt_tables
    from kernelsweep.results.measurements import lock_results
    from kernelsweep.results.pruning import Pruning

    if not RESULTS.is_dir():
        raise InputError(f"there is no {RESULTS}/ here to prune")
    with lock_results():
        adopt_tables()
        pruning = Pruning.plan()
        states = {state.name: state for state in pruning.states}
        if not states and not pruning.measurements:
            print("Nothing to delete.")
            return
        for state in states.values():
            print(_heading(state))
        print(
            f"{'Would delete' if dry_run else 'To delete'}: {len(states)} of "
            f"{len(states) + len({state.name for state in pruning.kept})} states and "
            f"{len(pruning.measurements)} measurements, {pruning.bytes / 1e3:,.0f} kB.",
            flush=True,
        )
        if not dry_run and (not sys.stdin.isatty() or typer.confirm("Delete them?")):
            pruning.carry_out()
            print("Deleted.")


def _heading(state: "State") -> str:
    when, place = state.provenance, state.place
    revision = f"commit {when.commit} ({'dirty' if when.dirty else 'clean'})"
    facts = [
        f"{place.operation} on {place.device}{' (imported)' * place.imported}",
        when.measured_at or "time unknown",
        revision if when.commit else "no git commit",
        *([f"suite {state.suite}, seed {state.seed}"] if state.suite else []),
    ]
    return f"{state.name}  {', '.join(facts)}"
