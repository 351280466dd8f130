"""A lack of memory gives a reason and no traceback, in whichever words it is reported."""

from contextlib import closing

import numpy as np
import pytest
from bench.catalogue.verdict import FOLDERS

from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench import session, shortage
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.bench.worker import Worker
from kernelsweep.core.errors import CROWDED, MachineError, Unavailable
from kernelsweep.core.machine import this_cpu
from kernelsweep.declaration import catalogue

OF_PYTORCH = (
    "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of 139.80 GiB of "
    "which 21.19 MiB is free. Process 656 has 127.58 GiB memory in use."
)


@pytest.mark.parametrize(
    ("error", "amount"),
    [
        (RuntimeError(OF_PYTORCH), "20.00 MiB"),
        (RuntimeError("cudaErrorMemoryAllocation: out of memory"), "more"),
        (RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"), "more"),
        (MemoryError("Out of memory allocating 4,096 bytes (so far: 8 bytes)."), "4,096 bytes"),
    ],
)
@pytest.mark.parametrize("is_shared", [False, True])
def test_the_reason_says_how_much_and_whether_others_took_it(monkeypatch, error, amount, is_shared):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-0")
    monkeypatch.setattr(shortage, "is_shared", lambda _: is_shared)
    assert shortage.is_shortage(error)
    said = f"out of memory: {amount} needed, 1,000 bytes free{CROWDED * is_shared}"
    assert str(shortage.shortage(error, 1000)) == said


def test_a_fault_that_only_quotes_those_words_is_no_shortage():
    assert not shortage.is_shortage(RuntimeError("at 3:4:\n  x = y  # or it runs out of memory"))
    assert not shortage.is_shortage(NameError("name 'out_of_memory' is not defined"))


def test_a_size_is_skipped_if_the_free_memory_is_taken_before_its_operands_are_placed(
    monkeypatch, tmp_path
):
    def refuse(*_):
        raise RuntimeError("cudaErrorMemoryAllocation: out of memory")

    operation, runtime = catalogue.load(FOLDERS[0]), Runtime(1)
    problem = Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)
    monkeypatch.setattr(runtime, "allocate", refuse)
    with pytest.raises(Unavailable, match=r"^out of memory: more needed, [\d,]+ bytes free$"):
        session.Session(runtime, tmp_path / "crash").layout(problem, {})


def test_at_any_other_step_the_job_fails_without_a_traceback():
    with closing(Worker(this_cpu(), cores=1, name="short")) as worker:
        with pytest.raises(MachineError, match="Traceback"):
            worker.call(len)
        with pytest.raises(MachineError, match=r"^out of memory: [\d,]+ bytes needed; free some"):
            worker.call(np.full_like, 0, np.uint8, "C", True, 2**60)
