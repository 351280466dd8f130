"""The job of the workflow that a call is made in. Outside the workflow, it has no folder."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

VARIABLE = "KERNELSWEEP_SCRIPT_JOB"  # so that the script's child processes know too


@dataclass(frozen=True)
class ScriptJob:
    timeout: float = 30
    cores: int | None = None
    seed: int = 0
    folder: str | None = None  # of the job: its journal, and the rows of each call

    @classmethod
    def current(cls) -> "ScriptJob":
        return cls(**json.loads(os.environ.get(VARIABLE, "{}")))

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @property
    def journal(self) -> Path:
        return Path(str(self.folder), "journal")

    @property
    def calls(self) -> Path:
        return Path(str(self.folder), "calls")

    @property
    def reads(self) -> Path:
        return self.calls / "reads"

    @property
    def ending(self) -> Path:
        return self.calls / "ending"
