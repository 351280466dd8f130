"""Jobs that share a device. The CPU stands in for a GPU."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import pytest

from kernelsweep.bench import lanes, locks
from kernelsweep.bench.executor import open_executor
from kernelsweep.bench.lanes import lanes_on, take_lane
from kernelsweep.bench.session import Session
from kernelsweep.bench.worker import OWNER_VARIABLE
from kernelsweep.core.errors import Crowded, TimedOut
from kernelsweep.core.machine import Hardware, this_cpu

DEVICE = Hardware("gpu", "any", "lanes")
SNAKEFILE = """
    import kernelsweep
    from kernelsweep.pipeline import placement

    placement.lanes_on = lambda *_: 3

    include: kernelsweep.SNAKEFILE
"""
DECLARATION = """
    import os
    import numpy as np
    from kernelsweep import Operation
    from kernelsweep.bench import timing

    timing.FINAL["cpu"] = timing.SWEEP["cpu"]
    # Hard values, which are not timed, come from the edge sizes.
    op = Operation(sizes={"timed": dict(n=64)}, edge_sizes=[dict(n=999), dict(n=1001)])

    @op.inputs
    def inputs(rng, n):
        if op.name == "hungry" and "KERNELSWEEP_LANE" in os.environ:
            raise MemoryError
        return dict(x=rng.random(n, np.float32))

    @op.reference(y=np.float32)
    def reference(x):
        return dict(y=2 * x)

    @op.c("../twice.c", tune=dict(UNROLL=[1, 2]))
    def kernel(plan, y, x, n):
        plan.launch("twice", y, x, n)

    @op.c("../twice.c")
    def other(plan, y, x, n):
        plan.launch("twice", y, x, n)
"""
# Without edge sizes, its hard values come from the timed size.
SELF_TUNING = """
    import fcntl, os
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"timed": dict(n=64)})

    @op.inputs
    def inputs(rng, n):
        return dict(x=rng.random(n, np.float32))

    @op.reference(y=np.float32)
    def reference(x):
        return dict(y=2 * x)

    @op.python()
    def tunes_itself(x, y):
        np.add(x, x, out=y)
        with open(f"{os.environ['KERNELSWEEP_LOCKS']}/kernelsweep-cpu-quiet.lock") as quiet:
            try:
                fcntl.flock(quiet, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return
        raise RuntimeError("others may be using the device")
"""
# A call at the timed size leaves a mark while it runs, and notes if it finds another's.
KERNEL = """
    #include <fcntl.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <unistd.h>
    void twice(float* y, float* x, long n) {  // UNROLL
        static int calls;
        if (!calls++) {
            FILE* log = fopen("lanes", "a");
            fputs(getenv("KERNELSWEEP_LANE") ? getenv("KERNELSWEEP_LANE") : "0", log);
            fclose(log);
        }
        if (n != 64 || calls > 40) {
            for (long i = 0; i < n; ++i) y[i] = 2 * x[i];
            return;
        }
        int mark = open("running", O_CREAT | O_EXCL, 0600);
        if (mark < 0) close(open("met", O_CREAT, 0600));
        for (long i = 0; i < n; ++i) y[i] = 2 * x[i];
        usleep(1000);
        if (mark >= 0) close(mark), unlink("running");
    }
"""


def blocks(work, release):
    """Whether `work` has to wait for `release`."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(work)
        time.sleep(0.3)
        has_waited = not done.done()
        release()
        done.result(60)
    return has_waited


def enter(span):
    with span():
        pass


@pytest.mark.parametrize(
    ("held", "wanted", "waits"),
    [
        ("timed", "timed", True),
        ("timed", "untimed", True),
        ("untimed", "timed", True),
        ("untimed", "untimed", False),
        ("timed", "off_device", False),
    ],
)
def test_only_untimed_work_runs_side_by_side(held, wanted, waits):
    with take_lane(DEVICE, 2) as one, take_lane(DEVICE, 2) as other, ExitStack() as span:
        assert (one.number, other.number) == (1, 2)
        span.enter_context(getattr(one, held)())
        assert blocks(lambda: enter(getattr(other, wanted)), span.close) == waits


def test_untimed_work_does_not_overtake_a_job_that_waits_to_time():
    with ExitStack() as held, ExitStack() as span:
        first, second, third = (held.enter_context(take_lane(DEVICE, 3)) for _ in range(3))
        span.enter_context(first.untimed())
        waiting = threading.Thread(target=enter, args=(second.timed,))
        waiting.start()
        time.sleep(0.3)
        assert blocks(lambda: enter(third.untimed), span.close)
        waiting.join()


def test_a_final_waits_for_the_sweeps_that_it_would_hold_up():
    with take_lane(DEVICE, 2) as final, ExitStack() as sweep:
        sweep.enter_context(take_lane(DEVICE, 2)).begin_sweep()
        assert blocks(final.await_sweeps, sweep.close)


def test_a_job_for_the_whole_device_waits_for_the_lanes_and_goes_before_new_ones():
    with ExitStack() as lane:
        lane.enter_context(take_lane(DEVICE, 2))
        whole = threading.Thread(target=enter, args=(lambda: locks.hold(DEVICE),))
        whole.start()
        time.sleep(0.3)
        assert whole.is_alive()
        assert blocks(lambda: enter(lambda: take_lane(DEVICE, 2)), lane.close)
        whole.join()


@pytest.mark.parametrize(
    ("cores", "gib", "is_exclusive", "has_mps", "count"),
    [
        (16, 80, False, False, 6),
        (4, 80, False, False, 2),
        (16, 24, False, False, 3),
        (16, 6, False, False, 1),
        (16, 80, True, False, 1),
        (16, 80, False, True, 1),
    ],
)
def test_lanes_need_cores_memory_and_contexts_of_their_own(
    monkeypatch, tmp_path, cores, gib, is_exclusive, has_mps, count
):
    monkeypatch.setattr(lanes, "free_memory", lambda _: gib * 2**30)
    monkeypatch.setattr(lanes, "is_exclusive", lambda _: is_exclusive)
    monkeypatch.setenv("CUDA_MPS_PIPE_DIRECTORY", str(tmp_path / ("." if has_mps else "absent")))
    assert lanes_on(DEVICE, cores) == count


def test_a_cpu_has_one_lane():
    assert lanes_on(this_cpu(), 64) == 1


def test_idle_lanes_count_as_ours_until_a_job_takes_the_whole_device(monkeypatch):
    monkeypatch.setenv(OWNER_VARIABLE, str(os.getpid()))
    cpu = replace(this_cpu(), uuid="counted")
    with open_executor(cpu, 1, 30, lanes=2) as one, open_executor(cpu, 1, 30, lanes=2) as other:
        assert one.device == other.device
    with open_executor(cpu, 1, 30, lanes=2) as again:
        assert again.processes == 2
    with open_executor(cpu, 1, 30) as whole:
        assert whole.worker.others() == []


@pytest.mark.parametrize(("span", "fault"), [("untimed", Crowded), ("timed", TimedOut)])
def test_a_timeout_counts_only_if_the_job_had_the_device_to_itself(span, fault):
    with (
        open_executor(this_cpu(), 1, 30, lanes=2) as executor,
        getattr(executor.lane, span)(),
        pytest.raises(fault),
    ):
        executor.worker.call(Session.device, timeout=0)


def test_a_run_in_lanes_times_one_kernel_at_once_and_redoes_a_crowded_job_alone(project):
    names = ["first", "second", "third", "hungry"]
    project.write("Snakefile", SNAKEFILE)
    project.write("kernels/twice.c", KERNEL)
    for name in names:
        project.write(f"kernels/{name}/operation.py", DECLARATION)
    project.write("kernels/self_tuning/operation.py", SELF_TUNING)
    project.borrow_ceilings()
    project.shell("snakemake --cores 1 tables")
    summary = project.table("summary")
    assert sorted(summary[summary.status == "ok"].operation) == sorted(
        [*names, *names, "self_tuning"]
    )
    used = set((project.folder / "lanes").read_text())
    assert "0" in used and len(used) > 2
    assert not (project.folder / "met").exists()


def test_another_workflows_rule_gets_no_company(project):
    project.write("Snakefile", SNAKEFILE + "\n    rule theirs:\n        shell: 'true'\n")
    project.write("kernels/twice.c", KERNEL)
    for name in ("first", "second"):
        project.write(f"kernels/{name}/operation.py", DECLARATION)
    project.shell("snakemake --cores 1 check")
    assert set((project.folder / "lanes").read_text()) == {"0"}


def test_snakemake_schedules_only_when_a_job_has_ended(project):
    project.write("Snakefile", "import kernelsweep\ninclude: kernelsweep.SNAKEFILE")
    project.write("kernels/twice.c", KERNEL)
    slow = DECLARATION.replace("return dict(x=", "__import__('time').sleep(1.5); return dict(x=")
    for name in ("first", "second", "third"):
        project.write(f"kernels/{name}/operation.py", slow)
    said = project.shell("snakemake --cores 1 --verbose inputs")
    assert 0 < said.count("Ready jobs:") <= said.count("Finished jobid:")
