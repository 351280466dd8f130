"""A sample that the host submits after its lead-in has ended holds the host's delay."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from stored import Scaling

from kernelsweep.backends.runtime import Runtime
from kernelsweep.bench import timing
from kernelsweep.bench.executor import Entry, open_executor
from kernelsweep.bench.session import Session
from kernelsweep.bench.task import Declared, Problem
from kernelsweep.core.machine import this_cpu
from kernelsweep.declaration import catalogue, space
from kernelsweep.declaration.operation import Case

ON_TIME, LATE = 1.0, 2.0
IN_PLACE = Path(__file__).with_name("faulty_kernels") / "in_place"


def attempt_at(folder, n, crash_file):
    operation = catalogue.load(folder)
    problem = Problem(Declared(operation), Case("one", dict(n=n)), 0)
    implementation = next(e for e in operation.implementations.values() if e.language == "c")
    with open_executor(this_cpu(), 1, 60) as executor:
        config = space.default_config(implementation, executor.values(problem, {}))
        candidate = executor.candidate(problem, Entry(implementation, config))
    made = Session(Runtime(1), crash_file).attempt(problem, candidate)
    made.check_call()
    made.shorten_pass(1, 0.5)
    return closing(made)


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the kernel logs its calls there
    folder = Scaling(tmp_path).lay_out().folder / "kernels/scale"
    with attempt_at(folder, 2**16, tmp_path / "crash") as made:
        made.start_timing(timing.SWEEP["cpu"], 1e-5)
        yield made


@pytest.mark.parametrize(
    ("lead_ins_needed", "samples", "lead_ins"),
    [
        (1, [ON_TIME, ON_TIME], [1, 1]),
        (2, [ON_TIME, ON_TIME], [1, 2, 1, 2]),
        (3, [ON_TIME, ON_TIME], [1, 2, 4, 1, 2, 4]),
        (5, [LATE, LATE], [1, 2, 4, 1]),
    ],
)
def test_it_is_taken_again_while_that_helps(attempt, lead_ins_needed, samples, lead_ins):
    runnable, counts = attempt.runnable, [0]
    lead_in, replay = runnable.lead_in, runnable.replay

    def counted_lead_in(rounds):
        counts[-1] += 1
        return lead_in(rounds)

    def replay_on_a_slow_host(rounds):
        replay(rounds)
        runnable.was_late = counts[-1] < lead_ins_needed
        counts.append(0)
        return LATE if runnable.was_late else ON_TIME

    runnable.lead_in, runnable.replay = counted_lead_in, replay_on_a_slow_host
    assert ([attempt.sample(), attempt.sample()], counts[:-1]) == (samples, lead_ins)


@pytest.mark.parametrize(
    ("callee", "first", "runs", "replays"),
    [
        (None, 50e-6, [], [2e-3, 1e-5, 1e-5]),  # a graph's first launch is slow
        (None, 0.1, [2e-5], [1e-5, 1e-5]),  # the first call is interrupted
        ("library", 5.0, [0.1, 2e-3, 2e-3], [1e-5, 1e-5]),  # it compiles, and its Python is slow
        ("library", 5.0, [0.012, 0.012], [1e-5, 1e-5]),  # hundreds of launches
    ],
)
def test_the_hosts_delays_do_not_shorten_a_finals_samples(attempt, callee, first, runs, replays):
    runnable, runs, replays = attempt.runnable, iter([*runs, 2e-5]), iter(replays)
    runnable.is_queued, attempt.candidate = True, replace(attempt.candidate, callee=callee)
    runnable.run, runnable.replay = lambda: next(runs), lambda rounds: next(replays)
    attempt.start_timing(timing.FINAL["gpu"], first)
    assert (runnable.copies, attempt.calls) == (2, 100)


def test_an_in_place_kernel_is_led_into_but_never_meets_its_own_results(tmp_path):
    with attempt_at(IN_PLACE, 2**10, tmp_path / "crash") as attempt:
        runnable, log, x = attempt.runnable, [], attempt.workspace.operands["x"]
        runnable.is_queued = True  # as on a GPU
        attempt.start_timing(timing.SWEEP["cpu"], 1e-5)
        replay = runnable.replay

        def called(name, rounds):
            assert all(x.array(copy).max() < 2 for copy in range(runnable.copies))
            log.append(name)
            runnable.was_late = len(log) == 2
            return replay(rounds)

        runnable.lead_in = lambda rounds: called("lead", rounds) and range(runnable.copies)
        runnable.replay = lambda rounds: called("time", rounds)
        attempt.sample()
        assert log == ["lead", "time", "lead", "lead", "time"]
        attempt.bare_sample()  # whose energy is divided by the calls of one replay
        assert log[5:] == ["time"]


@pytest.mark.gpu
def test_the_device_tells_whether_it_waited_for_the_host():
    torch = pytest.importorskip("torch")
    from kernelsweep.backends.driver import Stream

    own = torch.cuda.Stream()
    stream = Stream(own.cuda_stream)
    stream.time(own.synchronize)
    assert stream.was_late
    with torch.cuda.stream(own):
        torch.cuda._sleep(2**31)  # cycles: about a second
    stream.time(lambda: None)
    assert not stream.was_late
