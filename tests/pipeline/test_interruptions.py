"""However a run ends, the next one goes on from there; and runs never time at once."""

import itertools
import os
import resource
import signal
import time

import psutil
import pytest
from projects import Project

CONFIGS = 8
HELD_AT = 4
DECLARATION = f"""
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={{"one": dict(n=2**22)}})
    op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=x))

    @op.c("logged.c", tune=dict(NUMBER=range({CONFIGS})))
    def logged(plan, y, x, n):
        plan.launch("copy", y, x, n)
"""
# Each trial notes its number. One waits for as long as the file `hold` exists.
KERNEL = """
    #include <stdio.h>
    #include <string.h>
    #include <unistd.h>
    void copy(float* y, const float* x, long n) {{
        static int calls;
        if (!calls++) {{
            FILE* log = fopen("{log}", "a");
            fprintf(log, "%d ", NUMBER + {offset});
            fclose(log);
        }}
        while (NUMBER == {held_at} && access("hold", F_OK) == 0) usleep(10000);
        memcpy(y, x, 4 * n);
    }}
"""


def add_operation(project, name, log, offset=0):
    project.write(f"kernels/{name}/operation.py", DECLARATION)
    source = KERNEL.format(log=log, offset=offset, held_at=HELD_AT)
    project.write(f"kernels/{name}/logged.c", source)


def numbers(log):
    return [int(word) for word in log.read_text().split()] if log.exists() else []


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_in(folder):
    return [p for p in psutil.process_iter(["cwd", "cmdline"]) if p.info["cwd"] == str(folder)]


def job_in(folder):
    """The fork that does the work."""
    forks = [
        p for p in processes_in(folder) if "kernelsweep.pipeline.job_server" in p.info["cmdline"]
    ]
    (job,) = (fork for fork in forks if fork.parent() in forks)
    return job


def press_ctrl_c(run, folder):
    os.killpg(run.pid, signal.SIGINT)


def kill_everything(run, folder):
    os.killpg(run.pid, signal.SIGKILL)


def kill_snakemake_alone(run, folder):
    run.kill()


def fill_the_disk(run, folder):
    """Half of the next line fits in the journal."""
    (journal,) = folder.rglob("journal")
    room = journal.stat().st_size + 60
    resource.prlimit(job_in(folder).pid, resource.RLIMIT_FSIZE, (room, room))
    (folder / "hold").unlink()


@pytest.mark.parametrize(
    "interrupt", [press_ctrl_c, kill_everything, kill_snakemake_alone, fill_the_disk]
)
def test_the_next_run_repeats_only_the_trial_in_flight(project, interrupt):
    log = project.folder / "log"
    add_operation(project, "copying", log)
    hold = project.write("hold", "")
    run = project.start("tune", timeout=300, strategy="brute_force")
    wait_for(lambda: HELD_AT in numbers(log))
    interrupt(run, project.folder)
    said, _ = run.communicate(timeout=120)
    assert run.returncode != 0
    assert interrupt is not fill_the_disk or "FAILED job tune copying logged" in said
    wait_for(lambda: not processes_in(project.folder))

    hold.unlink(missing_ok=True)
    assert f"({HELD_AT} resumed)" in project.run("tune", timeout=300, strategy="brute_force")
    assert numbers(log) == [*range(HELD_AT + 1), *range(HELD_AT, CONFIGS)]
    assert not list(project.folder.rglob("journal"))


def test_sweeps_on_one_device_never_overlap(tmp_path):
    log, projects = tmp_path / "log", [Project(tmp_path / name) for name in "ab"]
    for sweep, (project, name) in enumerate(itertools.product(projects, ["one", "two"])):
        add_operation(project, name, log, offset=100 * sweep)
    twice_in_one_folder = [*projects, projects[0]]
    runs = [project.start("tune", "--cores", "8") for project in twice_in_one_folder]
    for run in runs:
        said, _ = run.communicate(timeout=600)
        assert run.returncode == 0, said
    turns = [len(list(run)) for _, run in itertools.groupby(n // 100 for n in numbers(log))]
    assert turns == [CONFIGS] * 4


def test_a_dry_run_neither_waits_for_a_real_one_nor_disturbs_it(project):
    log = project.folder / "log"
    add_operation(project, "copying", log)
    hold = project.write("hold", "")
    run = project.start("tables", timeout=300, strategy="brute_force")
    wait_for(lambda: HELD_AT in numbers(log))
    assert "check_job" in project.run("tables", "-n", "--forceall", timeout=300)
    hold.unlink()
    said, _ = run.communicate(timeout=300)
    assert run.returncode == 0, said


def test_trials_are_not_resumed_once_the_references_data_has_changed(project):
    log = project.folder / "log"
    add_operation(project, "copying", log)
    project.edit("kernels/copying/operation.py", "y=x", "y=x * int(open('factor').read())")
    hold, factor = project.write("hold", ""), project.write("factor", "1")
    run = project.start("tune", timeout=300, strategy="brute_force")
    wait_for(lambda: HELD_AT in numbers(log))
    kill_everything(run, project.folder)
    run.communicate(timeout=120)
    wait_for(lambda: not processes_in(project.folder))
    hold.unlink()
    factor.write_text("2")
    project.run("tables", status=1, timeout=300, strategy="brute_force")
    assert set(project.table("trials").status) == {"wrong"}
