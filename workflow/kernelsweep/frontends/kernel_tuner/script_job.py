"""What a call and the job of the workflow that it is made in tell each other."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from kernelsweep.core.errors import TrialError

VARIABLE = "KERNELSWEEP_SCRIPT_JOB"  # so that the script's child processes know too


@dataclass(frozen=True)
class ScriptJob:
    """Outside the workflow, it has no folder."""

    timeout: float = 30
    cores: int | None = None
    seed: int = 0
    folder: str | None = None  # of the job: its journal, and the rows of each call
    project: str = "."

    @classmethod
    def current(cls) -> "ScriptJob":
        return cls(**json.loads(os.environ.get(VARIABLE, "{}")))

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @property
    def calls(self) -> Path:
        return Path(str(self.folder), "calls")

    @property
    def reads(self) -> Path:
        return self.calls / "reads"

    @property
    def ending(self) -> Path:
        return self.calls / "ending"


class KernelFailed(RuntimeError):
    def __init__(self, kernel: str, size: str, fault: TrialError) -> None:
        super().__init__(kernel, size, fault)
        self.kernel, self.size, self.fault = kernel, size, fault

    def __str__(self) -> str:
        return f"{self.kernel}: {self.fault.status}: {self.fault}"
