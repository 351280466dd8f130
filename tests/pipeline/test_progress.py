"""What a sweep shows while it runs."""

import re
import sys

import pytest

from kernelsweep.pipeline import progress


@pytest.fixture
def shown(monkeypatch, capsys, tmp_path):
    def sweep():
        monkeypatch.setattr(progress, "TERMINAL_SECONDS", 0)
        monkeypatch.setattr(progress, "LOG_SECONDS", 0)
        progress.note_jobs(tmp_path / "run.json", 1, 4, 60)
        line = progress.Progress(tmp_path / "run.json", "[/op]", 2)
        line.advance("1M", resumed=True)
        line.advance("1M", best_us=12.5)
        line.finish()
        return capsys.readouterr().err

    return sweep


def test_a_log_gets_plain_lines(shown):
    assert re.sub(r"[\d.]+ s\b", "T", shown()).splitlines() == [
        "[/op]: 2/2 trials, best 12.5 µs at 1M, about T left",
        "[/op]: 2 trials (1 resumed) in T",
    ]


def test_the_count_never_passes_an_estimated_total(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    line = progress.Progress(tmp_path / "run.json", "op", 1)
    line.advance()
    line.advance()
    assert "op: 2/2 trials" in capsys.readouterr().err


def test_a_terminal_gets_one_line_that_is_overwritten(shown, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    line = "[job 2 of 4, about 3 min left] [/op]: 2/2 trials, best 12.5 µs at 1M"
    assert shown() == f"\r\x1b[2K{line}\r"
