"""What a sweep shows while it runs."""

import re
import sys

import pytest

from kernelsweep.pipeline import progress


@pytest.fixture
def shown(monkeypatch, capsys):
    def sweep():
        monkeypatch.setattr(progress, "TERMINAL_SECONDS", 0)
        monkeypatch.setattr(progress, "LOG_SECONDS", 0)
        bar = progress.Progress("[/op]", 2)
        bar.advance(resumed=True)
        bar.advance()
        bar.finish()
        return capsys.readouterr().err

    return sweep


def test_a_log_gets_plain_lines(shown):
    assert re.sub(r"[\d.]+ s\b", "T", shown()).splitlines() == [
        "[/op]: 2/2 trials, about T left",
        "[/op]: 2 trials (1 resumed) in T",
    ]


def test_a_terminal_gets_a_bar_and_the_closing_line(shown, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert re.search(r"\[/op\] .*━.* 2/2 trials.*\[/op\]: 2 trials \(1 resumed\) in", shown(), re.S)
