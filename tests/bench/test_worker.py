"""The process in which contenders run."""

import importlib
import os
from contextlib import closing

from kernelsweep.bench.worker import Worker
from kernelsweep.core.machine import this_cpu

TEMPORARIES = """
from resource import RUSAGE_SELF, getrusage

def page_faults(session):
    before = getrusage(RUSAGE_SELF).ru_minflt
    temporaries = [b"x" * 2**22 for _ in range(8)]
    return getrusage(RUSAGE_SELF).ru_minflt - before
"""


def test_temporaries_get_no_fresh_pages_once_they_have_had_some(project, monkeypatch):
    project.write("temporaries.py", TEMPORARIES)
    monkeypatch.syspath_prepend(project.folder)
    monkeypatch.setenv("PYTHONPATH", str(project.folder), prepend=os.pathsep)
    page_faults = importlib.import_module("temporaries").page_faults
    with closing(Worker(this_cpu(), cores=1, name="temporaries")) as worker:
        first, _, third = (worker.call(page_faults) for _ in range(3))
    assert third <= first / 10
