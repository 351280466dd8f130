"""What a declaration can say about its check, and what one kernel may leave for the next."""

import re

import numpy as np
import pytest
from bench.catalogue.verdict import FOLDERS

from kernelsweep import Operation
from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench import hard_sets
from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.findings import pattern
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.bench.workspace import Workspace
from kernelsweep.core.errors import Unavailable
from kernelsweep.core.machine import this_cpu
from kernelsweep.declaration import catalogue
from kernelsweep.tuning.checks import Checks

DECLARATION = """
import numpy as np
from kernelsweep import Operation

op = Operation(sizes=dict(one=dict(n=4096)), {options})
op.inputs(lambda rng, n: dict(x=({drawn}).astype(np.float32)))
op.reference(y=np.float32)(lambda x: dict(y={answer}))

@op.c("k.c", flags={flags})
def k(plan, y, x, n):
    plan.launch("k", y, x, n)
{more}
"""
KERNEL = """
#include <fenv.h>
#include <math.h>
#include <omp.h>
void k(float* y, float* x, long n) {{ {first}; for (long i = 0; i < n; ++i) y[i] = {value}; }}
"""


@pytest.fixture(scope="module")
def executor():
    with open_executor(this_cpu(), 1, 60) as opened:
        yield opened


@pytest.fixture
def examine(executor, tmp_path_factory):
    def run(value, answer="2 * x", drawn="rng.random(n)", first="", flags=(), options="", more=""):
        folder = tmp_path_factory.mktemp("kernels") / "o"
        folder.mkdir()
        (folder / "operation.py").write_text(DECLARATION.format(**locals()))
        (folder / "k.c").write_text(KERNEL.format(first=first, value=value))
        operation = catalogue.load(folder)
        problem = Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)
        return Checks(executor, []).examine(Entry(operation.implementations["k"], {}), problem)

    return run


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (dict(value="0", options="limit=10"), "zeros would pass as y"),
        (dict(value="0", answer="0 * x", options="domains=dict(x='finite')"), "computes nothing"),
        (
            dict(value="1000", answer="1000 + x", options="limit=0.01, domains=dict(x=(0, 1))"),
            "the answer to other inputs would pass as y",
        ),
    ],
)
def test_a_check_that_cannot_fail_gives_no_ok(examine, changes, reason):
    trial = examine(**changes)
    assert trial.status == "skipped"
    assert re.match(f"not verified: .*{reason}", trial.message)


def test_the_domain_that_a_message_offers_rules_its_case_out(examine):
    wrong = examine("2 * fabsf(x[i])")
    assert "with x negated" in wrong.message
    assert wrong.message.endswith("To repeat it: kernelsweep try o k --size=one --seed=0")
    (offered,) = re.findall(r"Operation\((domains=.*)\)\.", wrong.message)
    assert examine("2 * fabsf(x[i])", options=offered).ok


@pytest.mark.parametrize("domain", ["postive", (2, 1), range(0, 9, 2), 3])
def test_a_domain_that_means_nothing_is_refused(domain):
    with pytest.raises(ValueError, match="domain"):
        Operation(sizes={"one": dict(n=1)}, domains=dict(x=domain))


@pytest.mark.parametrize(("value", "status"), [("-sqrtf(x[i])", "ok"), ("x[i]", "wrong")])
def test_a_declaration_judges_outputs_itself(examine, value, status):
    either_root = "op.verify(lambda x, y: np.allclose(y * y, x, atol=0))"
    positive = "domains=dict(x='positive')"
    assert examine(value, "np.sqrt(x)", options=positive, more=either_root).status == status


def test_no_kernel_inherits_the_settings_of_another(examine):
    meddling = "omp_set_num_threads(7); fesetround(FE_UPWARD)"
    finite = "domains=dict(x='finite')"
    assert examine("2 * x[i]", first=meddling, flags=["-ffast-math"], options=finite).ok
    untouched = "omp_get_max_threads() == 1 && fegetround() == FE_TONEAREST"
    subnormal = "rng.integers(-999, 999, n) * 2.0**-149"
    trial = examine(f"x[i] > 0 && {untouched}", "x > 0", subnormal)
    assert trial.ok, trial.message


@pytest.mark.parametrize(
    ("shape", "places", "words"),
    [
        ((64, 9), np.s_[3::16], ["every 16th row from 3"]),
        ((64, 9), np.s_[:, -3:], ["the last 3 columns"]),
        ((64, 9), np.s_[0, 2:5], ["the first row", "columns 2 to 4"]),
        ((99,), np.s_[::2], ["every 2nd element from 0"]),
        ((4, 5, 6), np.s_[:, 2], ["position 2 along axis 1"]),
        ((99,), [3, 4, 50, 98], []),
    ],
)
def test_the_pattern_of_wrong_elements(shape, places, words):
    wrong = np.zeros(shape, bool)
    wrong[places] = True
    assert pattern(wrong) == words


def test_a_slow_reference_still_answers_the_first_hard_cases(monkeypatch):
    operation = catalogue.load(FOLDERS[0])
    problem = Problem(Declared(operation), operation.edge_cases()[0], 0, timed=False)
    workspace = Workspace(Runtime(1), problem, {})

    def answered():
        sets = hard_sets.HardSets(workspace)
        return [name for name in sets.names if sets.get(name)]

    every = answered()
    monkeypatch.setattr(hard_sets, "REFERENCE_SECONDS", 0)
    assert answered() == every[: hard_sets.FEWEST_CASES] != every


def test_little_memory_means_fewer_copies_and_then_a_reason(monkeypatch):
    operation, runtime = catalogue.load(FOLDERS[0]), Runtime(1)
    problem = Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)
    roomy = Workspace(runtime, problem, {})
    monkeypatch.setattr(runtime, "free_bytes", lambda: roomy.copies * roomy.operand_bytes // 2)
    assert 1 <= Workspace(runtime, problem, {}).copies < roomy.copies
    monkeypatch.setattr(runtime, "free_bytes", lambda: 1000)
    with pytest.raises(Unavailable, match=r"out of memory: [\d,]+ bytes needed, 1,000 bytes free"):
        Workspace(runtime, problem, {})


def test_a_baseline_that_cannot_be_built_here_is_skipped(executor, tmp_path):
    more = "@op.baseline\ndef compiled(x): raise RuntimeError('Python.h: No such file')"
    values = dict(options="", drawn="rng.random(n)", answer="x", flags=(), more=more)
    (tmp_path / "operation.py").write_text(DECLARATION.format(**values))
    (tmp_path / "k.c").write_text("")
    operation = catalogue.load(tmp_path)
    problem = Problem(Declared(operation), operation.cases("default", "cpu")[0], 0)
    trial = executor.verify(problem, Entry(operation.baselines["compiled"], {}))
    assert trial.status == "skipped" and "python3-dev" in trial.message
