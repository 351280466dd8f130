"""Quick imports leave the interpreter as usable as they found it."""

import gc
import importlib
import sys

import pytest

from kernelsweep.core.imports import hidden, lasting


def test_a_hidden_package_can_be_imported_afterwards(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with pytest.raises(ImportError), hidden("colorsys"):
        importlib.import_module("colorsys")
    loaded = importlib.import_module("colorsys")
    with hidden("colorsys"):
        assert importlib.import_module("colorsys") is loaded
    assert sys.modules["colorsys"] is loaded


def test_the_collector_runs_again_after_a_failed_import():
    with pytest.raises(ImportError), lasting():
        importlib.import_module("no_such_module")
    gc.unfreeze()
    assert gc.isenabled()
