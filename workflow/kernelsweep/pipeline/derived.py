"""Whether the tables, the replays and the report still follow from what they were built of."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kernelsweep.core.columns import TABLES
from kernelsweep.core.files import file_digest, write_json
from kernelsweep.core.paths import REPORTS, RESULTS
from kernelsweep.pipeline.jobs import Jobs, NotDone
from kernelsweep.pipeline.keys import key_of
from kernelsweep.results import history
from kernelsweep.results.locations import earlier_run_digests
from kernelsweep.results.measurements import Damaged, read_sealed, write_sealed
from kernelsweep.search.setup import replay_identity

TABLE_FILES = [RESULTS / f"{name}.parquet" for name in TABLES if name != "strategies"]
STRATEGIES_FILE = RESULTS / "strategies.parquet"
REPORT_FILE = REPORTS / "index.html"
FILES = {"tables": TABLE_FILES, "strategies": [STRATEGIES_FILE], "report": [REPORT_FILE]}


@dataclass(frozen=True)
class Derived:
    """Its record lies beside its files, since two projects may share their results."""

    jobs: Jobs
    stage: str

    @property
    def receipt(self) -> Path:
        return self.jobs.run.receipts / f"{self.stage}.json"

    def is_current(self) -> bool:
        with suppress(Damaged, NotDone):
            return read_sealed(self._record, "")["built"] == self._built()
        return False

    def finish(self, note: Any = None) -> None:
        write_sealed(self._record, {"built": self._built(), "note": note})
        write_json(self.receipt, [], durable=False)

    def note(self) -> Any:
        return read_sealed(self._record, "run again")["note"]

    @property
    def _record(self) -> Path:
        return FILES[self.stage][0].with_name(f".{self.stage}.json")

    def _built(self) -> list[Any]:
        return [key_of(self.stage, self._sources()), *_digests(FILES[self.stage])]

    def _sources(self) -> object:
        run, settings = self.jobs.run, self.jobs.run.settings
        if self.stage == "strategies":
            return replay_identity(settings)
        if self.stage == "report":
            tables = _digests([*TABLE_FILES, STRATEGIES_FILE])
            return tables, earlier_run_digests(settings.compare_to)
        return (
            list(map(str, self.jobs.gathered())),
            ([folder.name for folder in history.folders()], history.current_names()),
            (run.operation_names, settings.suite, run.renders_only, "sanitize" in run.requested),
            _project_files(settings.kernels_folder),
        )


def _digests(files: list[Path]) -> list[str | None]:
    return [file_digest(file) if file.is_file() else None for file in files]


def _project_files(kernels: Path) -> object:
    """For prose, metrics and the flag `outdated`, on which no measurement depends."""
    files = sorted(p for p in kernels.rglob("[!.]*") if p.is_file() and p.suffix != ".pyc")
    return list(zip((str(f.relative_to(kernels)) for f in files), _digests(files), strict=True))
