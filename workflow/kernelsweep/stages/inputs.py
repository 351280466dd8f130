"""Make an operation's seeded inputs and its reference, at each size."""

from contextlib import suppress
from dataclasses import asdict

import numpy as np

from kernelsweep.device import Device
from kernelsweep.errors import TrialError
from kernelsweep.evaluation.locks import Use
from kernelsweep.evaluation.session import Session
from kernelsweep.jobs import OperationJobs
from kernelsweep.operation import Case
from kernelsweep.plan import Buffer
from kernelsweep.stages.job import executor_for, read_rows, timed_problems, write_rows


def inputs(jobs: OperationJobs) -> None:
    layouts = []
    with executor_for(jobs.run, jobs.target, Use.UNTIMED) as executor:
        for problem in timed_problems(jobs):
            # With nothing stored the sweep meets the same fault, and makes rows of it.
            with suppress(TrialError):
                buffers = executor.worker.call(Session.store, problem)
                operands = [(each.name, each.shape, each.dtype.str) for each in buffers]
                layouts.append({"size": problem.case.label, "operands": operands})
        write_rows(jobs.inputs(), {"device": [asdict(executor.device)], "layouts": layouts})


def recorded_layouts(jobs: OperationJobs) -> tuple[Device, list[tuple[Case, list[Buffer]]]]:
    """All that it takes to record plans without the device."""
    (device,) = read_rows(jobs.inputs(), "device")
    cases = {case.label: case for case in jobs.run.cases(jobs.target, jobs.operation)}
    return Device(**device), [
        (cases[row["size"]], [Buffer(n, tuple(s), np.dtype(t)) for n, s, t in row["operands"]])
        for row in read_rows(jobs.inputs(), "layouts")
    ]
