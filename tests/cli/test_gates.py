"""`check` and `compare --against`, in a git repository."""

import json
import re
from itertools import combinations, product
from xml.etree import ElementTree

import pytest

from kernelsweep.search.covering import covering_sample

DECLARATION = """
    import numpy as np
    from kernelsweep import Operation

    op = Operation(sizes={"one": dict(n=4096)}, edge_sizes=[dict(n=3)])
    op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))
    op.reference(y=np.float32)(lambda x: dict(y=x))

    @op.c("copy.c", tune=dict(A=[1, 2], B=[1, 2]))
    def on_cpu(plan, y, x, n):
        plan.launch("copy", y, x, n)

    @op.cuda("copy.cu")
    def on_gpu(plan, y, x, n):
        plan.launch("copy", y, x, n, grid=n, block=1)
"""
C = """
    void copy(float* y, const float* x, long n) {  // A, B
        for (volatile int pass = 0; pass < 1; pass++)
            for (long i = 0; i < n; i++) y[i] = x[i];
    }
"""
CUDA = (
    'extern "C" __global__ void copy(float* y, float* x, long n) { y[blockIdx.x] = x[blockIdx.x]; }'
)
ON_CPU = ("--config", "devices=cpu")


@pytest.fixture
def committed(project):
    project.write("kernels/copy/operation.py", DECLARATION)
    project.write("kernels/copy/copy.c", C)
    project.write("kernels/copy/copy.cu", CUDA)
    project.shell("git init && git add . && git commit -m first")
    return project


def test_check_finds_the_one_wrong_configuration_and_the_cuda_that_does_not_compile(committed):
    committed.edit("kernels/copy/copy.c", "= x[i]", "= x[i] + (A + B == 4 && i == 7)")
    committed.edit("kernels/copy/copy.cu", "x[blockIdx.x]", "misspelt")
    said = committed.command("check", "--junit", "a.xml", "--json", "a.json", *ON_CPU, status=1)
    assert "FAILED copy on_cpu: wrong at one" in said and "misspelt" in said
    report = ElementTree.parse(committed.folder / "a.xml")
    cases = {
        (c.get("classname"), c.get("name")): c.find("failure") for c in report.iter("testcase")
    }
    assert cases["copy.on_cpu", "n=3"] is None
    assert re.search(
        r"y\[7\].*kernelsweep try copy on_cpu A=2 B=2", cases["copy.on_cpu", "one"].text, re.DOTALL
    )
    assert cases["copy.on_gpu", "n=3"].get("type") == "compile_error"
    rows = json.loads((committed.folder / "a.json").read_text())
    statuses = [r["status"] for r in rows if (r["implementation"], r["size"]) == ("on_cpu", "one")]
    assert statuses == ["ok", "ok", "ok", "wrong"]
    assert not (committed.folder / "results").exists()


def test_a_sample_holds_every_pair_of_values_that_the_space_holds():
    values = product(range(4), range(5), "abc", [True, False], range(6))
    space = [dict(zip("VWXYZ", each, strict=True)) for each in values if each[0] != each[1]]

    def pairs(configs):
        return {pair for config in configs for pair in combinations(config.items(), 2)}

    for budget in (1, 60):
        sample = covering_sample(space, budget)
        assert pairs(sample) == pairs(space) and space[0] in sample
        assert budget <= len(sample) <= max(budget, 45)
    assert covering_sample(space, len(space)) == space


@pytest.mark.parametrize(
    ("edits", "status", "row"),
    [
        ({"void copy": "// a comment\nvoid copy"}, 0, "same .* identical code"),
        ({"pass < 1": "pass < 50"}, 1, r"slower .*\+\d{3,}.* to "),
        ({"= x[i]": "= -x[i]", "on_cpu": "renamed"}, 1, "broken .* renamed .* was on_cpu"),
    ],
)
def test_an_edit_against_the_last_commit(committed, edits, status, row):
    for old, new in edits.items():
        committed.edit(f"kernels/copy/{'operation.py' if old == 'on_cpu' else 'copy.c'}", old, new)
    said = committed.command("compare", "--against", "HEAD", *ON_CPU, status=status)
    assert re.search(f"^{row}", said, re.MULTILINE), said
    assert "Left out for want of a device: 1 implementation" in said


def test_an_unknown_revision_is_named(committed):
    assert "absent" in committed.command("compare", "--against", "absent", *ON_CPU, status=2)
