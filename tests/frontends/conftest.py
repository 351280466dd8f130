import pytest

from kernelsweep.bench.worker import OWNER_VARIABLE


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(OWNER_VARIABLE, "")
    monkeypatch.delenv(OWNER_VARIABLE)  # so that what a call sets ends with the test
