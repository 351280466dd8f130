"""A catalogue of faulty kernels, each with a right twin, through all that a winner must pass."""

import re

import pytest
from bench.catalogue.entries import entries_in
from bench.catalogue.verdict import FOLDERS, verdict

from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.device import COMPILE_TARGETS
from kernelsweep.core.machine import this_cpu, visible_gpus
from kernelsweep.core.records import FAULTY
from kernelsweep.declaration import catalogue
from kernelsweep.tuning.checks import compile_only

ENTRIES = [
    pytest.param(language, folder, name, words, marks=marks, id=f"{language}-{name}")
    for language, marks in (("c", ()), ("cuda", pytest.mark.gpu))
    for folder in FOLDERS
    for name, words in entries_in(folder, language).items()
]


@pytest.fixture(scope="module")
def executor(request):
    hardware = this_cpu() if request.param == "c" else visible_gpus()[0]
    with open_executor(hardware, 1, 60) as opened:
        yield opened


@pytest.mark.parametrize(("executor", "folder", "name", "words"), ENTRIES, indirect=["executor"])
def test_the_fault_is_named_and_its_twin_passes(executor, folder, name, words):
    faulty = verdict(executor, folder, NAME=name, FAULTY=1)
    assert faulty.status in FAULTY, faulty.message
    assert re.search(words, faulty.message, re.DOTALL), faulty.message
    twin = verdict(executor, folder, NAME=name, FAULTY=0)
    assert twin.ok, twin.message


def test_the_cuda_entries_compile():
    with open_executor(this_cpu(), 1, 60) as executor:
        for operation in map(catalogue.load, FOLDERS):
            cuda = operation.implementations["cuda"]
            problem = Problem(Declared(operation), operation.edge_cases()[0], 0, timed=False)
            entry = Entry(cuda, dict(NAME=cuda.tune["NAME"][-1], FAULTY=1))
            trial = compile_only(executor, problem, entry, COMPILE_TARGETS[-1])
            assert trial.ok, trial.message
