"""Delete old states, and the measurements that only they used. Nothing else deletes any."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernelsweep.core.paths import HISTORY, RESULTS
from kernelsweep.results import history
from kernelsweep.results.history import State
from kernelsweep.results.measurements import (
    INPUTS,
    Damaged,
    Measurement,
    all_in,
    next_in,
    number_of,
)


@dataclass(frozen=True)
class Pruning:
    states: list[State]
    kept: list[State]
    measurements: list[Path]
    attachments: list[Path]  # the profiler's reports

    @classmethod
    def plan(cls) -> "Pruning":
        """Keep what the tables hold, and of each other suite its newest state."""
        stored, current = history.stored_states(), set(history.current_names())
        ordered = sorted(stored, key=lambda state: state.name in current)
        names = set({(state.place, state.suite): state.name for state in ordered}.values())
        kept = [state for state in stored if state.name in names]
        used = {RESULTS / path for state in kept for path in state.measurements}
        # The number of the newest state that took anything from each operation's folder.
        gathered = {
            (RESULTS / path).parent.parent: number_of(state.folder)
            for state in stored
            for path in state.measurements
        }
        unused = [
            path
            for path in sorted(set(all_in(RESULTS)) - used)
            if not path.parent.name.startswith(INPUTS)
            and _taken_after(path) < gathered.get(path.parent.parent, 0)
        ]
        reports = [
            RESULTS / row["report_file"]
            for path in unused
            if path.parent.name.startswith("profile-") and _taken_after(path) >= 0
            for row in Measurement.read(path).rows["profiles"]
            if "report_file" in row
        ]
        shown = {
            RESULTS / row.get("report_file", "")
            for folder in {state.folder for state in kept if reports}
            for row in history.rows_at(history.tables_in(folder), _places(kept, folder))["profiles"]
        }
        dropped = [state for state in stored if state.name not in names]
        return cls(dropped, kept, unused, sorted(filter(Path.exists, {*reports} - shown)))

    @property
    def bytes(self) -> int:
        """Tables that also hold a kept state shrink, and are not counted."""
        emptied = {each.folder for each in self.states} - {each.folder for each in self.kept}
        tables = [file for folder in emptied for file in history.files_in(folder)]
        files = filter(Path.exists, [*tables, *self.measurements, *self.attachments])
        return sum(file.stat().st_size for file in files)

    def carry_out(self) -> None:
        for folder in dict.fromkeys(state.folder for state in self.states):
            if kept := [state for state in self.kept if state.folder == folder]:
                rows = history.rows_at(history.tables_in(folder), _places(kept, folder))
                same_number = folder.name.partition("-")[0] + next_in(HISTORY).name[-9:]
                history.write_folder(folder.with_name(same_number), rows, kept)
            _delete(history.files_in(folder))
        _delete([*self.measurements, *self.attachments])


def _places(states: list[State], folder: Path) -> list[history.Place]:
    return [state.place for state in states if state.folder == folder]


def _taken_after(path: Path) -> int:
    """What was measured since the last state is still to be gathered into one."""
    try:
        return Measurement.read(path).after
    except Damaged:
        return -1


def _delete(files: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
        with suppress(OSError):  # unless it is empty
            file.parent.rmdir()
