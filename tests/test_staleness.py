"""Edit something, and exactly the jobs that used it rerun."""

import re
import shutil
import subprocess
from dataclasses import replace

import pytest
from projects import ROOT, Project

from kernelsweep.jobs import Jobs
from kernelsweep.run import resolve_run
from kernelsweep.settings import read_settings
from kernelsweep.targets import Target

DECLARATION = '''
    """Scales a vector."""

    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"one": dict(n=2**18)}, edge_sizes=[dict(n=3)])

    @op.inputs
    def inputs(rng, n):
        return dict(x=rng.random(n, np.float32))

    @op.reference(y=np.float32)
    def reference(x):
        return dict(y=2 * x)

    @op.c("first.c", tune=dict(UNROLL=[1, 2]), limit=1e-6)
    def first(plan, y, x, n):
        plan.launch("twice", y, x, n)  # a comment

    @op.c("second.c")
    def second(plan, y, x, n):
        plan.launch("twice", y, x, n)

    @op.baseline
    def library(x, y):
        np.add(x, x, out=y)
'''
KERNEL = (
    "void twice(float* y, float* x, long n) { for (long i = 0; i < n; ++i) y[i] = 2 * x[i]; }\n"
)

OPERATION, PACKAGE = "kernels/scale/operation.py", "workflow/kernelsweep"
OUTPUTS = {"tables", "report"}
FIRST = {"check", "tune first", "measure", *OUTPUTS}
BOTH = {*FIRST, "tune second"}
EDITS = {
    "nothing": (OPERATION, "Scales", "Scales", set()),
    "comment": (OPERATION, "# a comment", "# another\n", set()),
    "docstring": (OPERATION, "Scales", "Doubles", OUTPUTS),
    "source": ("kernels/scale/first.c", "2 * x[i]", "x[i] * 2", FIRST),
    "header": ("kernels/include/inner.h", "1", "2", FIRST),
    "space": (OPERATION, "[1, 2]", "[1, 4]", FIRST),
    "tolerance": (OPERATION, "1e-6", "2e-6", FIRST),
    "size": (OPERATION, "2**18", "2**17", BOTH - {"check"} | {"inputs"}),
    "edge size": (OPERATION, "n=3", "n=5", {"check", "measure", *OUTPUTS}),
    "inputs": (OPERATION, "rng.random", "rng.standard_normal", BOTH | {"inputs"}),
    "reference": (OPERATION, "y=2 * x", "y=x + x", BOTH | {"inputs"}),
    "baseline": (OPERATION, "np.add(x, x", "np.multiply(x, 2", {"measure", *OUTPUTS}),
    "seed": ("config/config.yaml", "seed: 0", "seed: 1", BOTH | {"inputs"}),
    "executor": (f"{PACKAGE}/timing.py", "= 256", "= 128", BOTH | {"environment"}),
    "template": (f"{PACKAGE}/report/templates/base.html", "<footer>", "<footer> ", {"report"}),
    "compiler": ("compiler", "version 1", "version 2", BOTH | {"environment"}),
}


class Checkout(Project):
    """A project with a copy of the package, so that this can be edited too."""

    def run(self, *arguments, **config):
        env = {"PYTHONPATH": str(self.folder / "workflow"), "CC": str(self.folder / "compiler")}
        return super().run(*arguments, env=env, **config)

    def planned(self, *arguments):
        commands = re.findall(r"kernelsweep.stages --run=\S+ (.*)", self.run("-np", *arguments))
        jobs = (re.sub(r" --implementation=", " ", command).split() for command in commands)
        return {" ".join(w for w in job if w[0] != "-") for job in jobs} - {"verdict"}

    def give_results_to(self, label):
        """As if another machine had measured them."""
        (own,) = (path for path in (self.folder / "results").iterdir() if path.is_dir())
        for path in own.rglob("*.json"):
            path.write_text(path.read_text().replace(f'"{own.name}"', f'"{label}"'))
        own.rename(own.with_name(label))
        return own.name


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("finished"))
    for name in ("workflow", "profiles"):
        shutil.copytree(ROOT / name, checkout.folder / name)
    shutil.copy(ROOT / "Snakefile", checkout.folder)
    checkout.write(OPERATION, DECLARATION)
    checkout.write("kernels/scale/first.c", f'#include "outer.h"\n{KERNEL}')
    checkout.write("kernels/scale/second.c", KERNEL)
    checkout.write("kernels/include/outer.h", '#include "inner.h"\n')
    checkout.write("kernels/include/inner.h", "#define UNUSED 1\n")
    checkout.write("config/config.yaml", "seed: 0\n")
    script = '#!/bin/sh\n[ "$1" = --version ] && echo version 1 || exec gcc "$@"\n'
    checkout.write("compiler", script).chmod(0o755)
    checkout.run()
    return checkout


@pytest.fixture
def copy(finished, tmp_path):
    """In another place, and without Snakemake's own records."""
    subprocess.run(["cp", "-a", finished.folder, tmp_path / "copy"], check=True)
    shutil.rmtree(tmp_path / "copy/.snakemake")
    return Checkout(tmp_path / "copy")


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_reruns_exactly_what_used_it(copy, edit):
    name, old, new, jobs = EDITS[edit]
    copy.edit(name, old, new)
    assert copy.planned() == jobs


def test_a_new_driver_reruns_all_but_the_inputs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    run = resolve_run(read_settings({"operations": "l1_loss", "devices": "cpu"}), [])
    old, new = (Jobs(replace(run, targets=[Target("h100", "gpu", d)])) for d in ("570", "580"))
    assert set(old.measurements()).isdisjoint(new.measurements())
    assert old.outputs("inputs") == new.outputs("inputs")


def test_forcerun_tune_measures_again(copy):
    before = copy.table("trials").time_us
    assert "resumed" not in copy.run("tables", "--forcerun", "tune")
    assert (copy.table("trials").time_us != before).all()


def test_deleted_results_are_rebuilt(copy):
    shutil.rmtree(copy.folder / "results")
    assert copy.planned() == BOTH | {"environment", "inputs"}


def test_an_edit_that_is_undone_leaves_no_stale_table(copy):
    copy.edit(OPERATION, "[1, 2]", "[1]")
    copy.run("tables")
    copy.edit(OPERATION, "UNROLL=[1]", "UNROLL=[1, 2]")
    assert copy.planned() == FIRST


def test_another_device_measures_anew_and_keeps_the_old_results(copy):
    before = copy.table("summary").time_us
    label = copy.give_results_to("other")
    copy.run("tables")
    summary = copy.table("summary")
    assert list(summary[summary.device == "other"].time_us) == list(before)
    assert list(summary[summary.device == label].status) == ["ok"] * 3


def test_a_report_of_copied_results_measures_nothing(copy):
    label = copy.give_results_to("other")
    shutil.rmtree(copy.folder / "reports")
    copy.run("report")
    assert (copy.folder / "reports/index.html").exists()
    assert not (copy.folder / "results" / label).exists()
