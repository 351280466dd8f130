"""A write into an input is found, whichever rotation copy it lands in."""

from contextlib import closing

import numpy as np
import pytest

from kernelsweep.backends import host_memory
from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Callee, Candidate, Declared, Problem
from kernelsweep.core.errors import Trespass, WrongResult
from kernelsweep.declaration import catalogue
from kernelsweep.declaration.operation import Case

COPIES = 5


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    monkeypatch.setattr(Runtime, "rotation_bytes", COPIES * 2 * 4 * 2**10)
    (tmp_path / "twice").mkdir()
    (tmp_path / "twice/operation.py").write_text(
        "import numpy as np\n"
        "from kernelsweep import Operation\n"
        "op = Operation(sizes={'one': dict(n=1024)})\n"
        "op.inputs(lambda rng, n: dict(x=rng.random(n, np.float32)))\n"
        "op.reference(y=np.float32)(lambda x: dict(y=2 * x))\n"
        "@op.python()\n"
        "def plain(x, y):\n"
        "    np.multiply(x, 2, out=y)\n"
    )
    problem = Problem(Declared(catalogue.load(tmp_path / "twice")), Case("one", dict(n=1024)), 0)
    candidate = Candidate({"y": 1e-5}, {}, callee=Callee("plain", {}))
    with closing(Session(Runtime(1), tmp_path / "crash").attempt(problem, candidate)) as made:
        assert made.workspace.copies == COPIES
        yield made


def damage(attempt, copy):
    attempt.workspace.operands["x"].array(copy)[7] = 99


@pytest.mark.parametrize("copy", range(1, COPIES))
@pytest.mark.parametrize("then", ["nothing", "a single call", "a reload", "another fault"])
def test_a_deferred_check_still_blames_the_same_kernel(attempt, copy, then):
    first, second, _ = usual = attempt.workspace.usual
    for arrangement in ((first, first, second), usual):  # so that their checksums are known
        attempt.check_pass(arrangement)
    with pytest.raises(Trespass, match=r"input x: x\[7\] is 99"), attempt.deferring():
        attempt.check_call()
        damage(attempt, copy)
        if then == "a single call":
            attempt.check_call()
        elif then == "a reload":
            attempt.check_pass((first, first, second))
        elif then == "another fault":
            raise WrongResult("the next kernel must not inherit the damage")


def test_outside_that_a_single_call_checks_every_copy(attempt):
    for _ in range(3):
        attempt.check_call()
    damage(attempt, COPIES - 1)
    with pytest.raises(Trespass, match="changes its input x"):
        attempt.check_call()


@pytest.mark.parametrize("width", [0, 1, 63, 64, 65, 1000])
def test_a_checksum_sees_every_byte_of_its_own_row_on_any_number_of_cores(width, monkeypatch):
    monkeypatch.setattr(host_memory, "PIECE_BYTES", 64)
    rows, values = np.zeros((3, width), np.uint8), np.arange(width).astype(np.uint8)
    host_memory.assign(rows, values, cores=3)
    assert (rows == values).all()
    (alone,) = host_memory.checksums(rows[:1], cores=1)
    for at in range(0, width, 9):
        rows[1, -1 - at] += 1
        assert [each == alone for each in host_memory.checksums(rows, 4)] == [True, False, True]
        rows[1, -1 - at] -= 1
    assert host_memory.checksums(rows, cores=2) == [alone] * 3
