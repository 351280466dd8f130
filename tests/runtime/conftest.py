import pytest
from runtime.examples import Example

from kernelsweep.core.paths import SHIPPED
from kernelsweep.declaration import catalogue
from kernelsweep.runtime import first_use


@pytest.fixture
def examples():
    def of(name):
        operation = catalogue.load(SHIPPED / "kernels" / name)
        return [Example(operation, case) for case in operation.edge_cases() if not case.misaligned]

    return of


@pytest.fixture
def unchecked(monkeypatch):
    """For tests of what comes before and after the check on first use, which takes seconds."""
    monkeypatch.setattr(first_use.Verdicts, "objection", lambda *_: None)
