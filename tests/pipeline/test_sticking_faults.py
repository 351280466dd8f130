"""A configuration that was wrong once never wins, until its source changes."""

import json

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes=dict(first=dict(n=500), last=dict(n=600)))
    op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=2 * x))

    @op.c("k.c", tune=dict(RACES=[0, 1]))
    def k(plan, y, x, n):
        plan.launch("k", y, x, n)
"""
# The one that races is the faster, and loses its race once ever, at the last size.
KERNEL = """
    #include <fcntl.h>
    void k(float* y, float* x, long n) {
        for (volatile int pass = 0; pass < (RACES ? 1 : 50); ++pass)
            for (long i = 0; i < n; ++i) y[i] = 2 * x[i];
        if (RACES && n == 600 && y[0] > 0 && open("lost", O_CREAT | O_EXCL, 0600) >= 0) y[9] += 1;
    }
"""


def statuses(project):
    trials = project.table("trials")
    return set(trials.status[trials.config == '{"RACES": 1}'])


def test_a_fault_holds_at_every_size_and_in_later_runs(project):
    project.write("kernels/o/operation.py", DECLARATION)
    project.write("kernels/o/k.c", KERNEL)
    for seed in (0, 1):
        assert "y[9] is" in project.run(status=1, seed=seed)
        assert statuses(project) == {"wrong"}
        assert [json.loads(each) for each in project.table("summary").config] == [{"RACES": 0}] * 2
    project.edit("kernels/o/k.c", "+= 1", "+= 0")
    project.run("tables", seed=1)
    assert statuses(project) == {"ok"}
    summary = project.table("summary")
    assert (summary.time_us <= summary.default_time_us).all()
    assert summary.fresh_seed.nunique() == 2
