"""Whatever was edited, undone or killed before, the tables are those of a fresh run."""

import os
import random
import shutil
import signal
import time

import pytest
from stored import OPERATION

# Each is an edit that can be made and undone, and the sweeps that it has a bearing on.
EDITS = {
    "source": ("kernels/scale/first.c", "= 2 * x[i]", "= 3 * x[i]", {"first"}),
    "header": ("kernels/include/inner.h", "1", "2", {"first"}),
    "data": ("kernels/factor.dat", "2", "3", {"first", "second"}),
    "space": (OPERATION, "[1, 2]", "[1, 2, 4]", {"first", "second"}),
    "size": (OPERATION, '{"one"', '{"two": dict(n=500), "one"', set()),
    "suite": ("config/config.yaml", "seed: 0", "suite: smoke\nseed: 0", set()),
}
STEPS = int(os.environ.get("KERNELSWEEP_TEST_STEPS", 4))
SEEDS = range(int(os.environ.get("KERNELSWEEP_TEST_SEEDS", 2)))
PLACE = ["operation", "size", "implementation", "status"]
UNTIMED = {
    "trials": [*PLACE, "config", "message", "error", "error_limit", "order"],
    "summary": [*PLACE, "dimensions", "bytes", "default_config", "space_size", "fingerprint"],
    "catalogue": ["operation", "implementation", "selected", "parameters", "sources"],
    "environment": ["device", "suite", "seed", "budget"],
}


def untimed(project):
    tables = {name: project.table(name)[columns] for name, columns in UNTIMED.items()}
    return {name: sorted(map(str, table.to_dict("records"))) for name, table in tables.items()}


def fresh_copy(project, folder):
    fresh = project.copy_to(folder)
    results = fresh.folder / "results"
    for path in [*results.glob("*.parquet"), results / "history", *results.glob("*/scale")]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()  # all but the slow ceilings
    return fresh


def kill_midway(project, rng):
    """At one of the lines that a run prints, and a moment later."""
    run = project.start("tables")
    for line in run.stdout:
        if "steps" in line and rng.random() < 0.4:
            time.sleep(rng.random() * 0.3)
            os.killpg(run.pid, signal.SIGKILL)
            break
    run.communicate(timeout=120)


def sweeps_of(made):
    """Each sweep that a run with these edits needs, as its implementation, size and edits."""
    sizes = ["tiny"] if "suite" in made else ["one", "two"] if "size" in made else ["one"]
    return {
        (name, size, frozenset(edit for edit in made if name in EDITS[edit][3]))
        for name in ("first", "second")
        for size in sizes
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_no_sequence_loses_or_repeats_a_measurement(measured_copy, tmp_path, monkeypatch, seed):
    project, rng = measured_copy, random.Random(seed)
    monkeypatch.setenv("PATH", f"{project.folder / 'bin'}:{os.environ['PATH']}")
    made, needed, begun = [], sweeps_of([]), set()
    stored, seen = project.measurements(), {frozenset(): project.table("summary")}
    for step in range(STEPS):
        edit = rng.choice(made if made and rng.random() < 0.4 else sorted(EDITS))
        name, old, new, _ = EDITS[edit]
        project.edit(name, *((new, old) if edit in made else (old, new)))
        made = sorted({*made} ^ {edit})
        if rng.random() < 0.5:
            kill_midway(project, rng)
            assert stored.items() <= project.measurements().items()
            stored, begun = project.measurements(), begun | sweeps_of(made)
            if rng.random() < 0.4:
                continue
        said = project.run("tables", status=None)
        assert "trials on cpu" in said, said  # some edits make the kernels wrong

        assert stored.items() <= project.measurements().items()
        stored, needed = project.measurements(), needed | sweeps_of(made)
        kinds = project.kinds_since({})
        assert len(needed) <= kinds["tune-first"] + kinds["tune-second"] <= len(needed | begun)
        if frozenset(made) in seen:
            assert project.table("summary").equals(seen[frozenset(made)])  # times and all
        else:
            seen[frozenset(made)] = project.table("summary")
            fresh = fresh_copy(project, tmp_path / f"fresh-{step}")
            fresh.run("tables", status=int("FAILED" in said))
            assert untimed(project) == untimed(fresh)
