"""Show how far a sweep is, and how long the rest will take."""

import sys
import time

TERMINAL_SECONDS, LOG_SECONDS = 0.2, 5.0  # between updates


class Progress:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done, self._resumed = title, total, 0, 0
        self._terminal = sys.stderr.isatty()
        self._begun = self._shown = time.monotonic()

    def advance(self, resumed: bool = False) -> None:
        """A `resumed` trial came from the journal and says nothing about the pace."""
        self._done += 1
        self._resumed += resumed
        now, worked = time.monotonic(), self._done - self._resumed
        if worked and now - self._shown >= (TERMINAL_SECONDS if self._terminal else LOG_SECONDS):
            self._shown = now
            left = (now - self._begun) / worked * max(self._total - self._done, 0)
            self._show(f"{self._done}/{self._total} trials, about {_duration(left)} left", False)

    def finish(self) -> None:
        resumed = f" ({self._resumed} resumed)" if self._resumed else ""
        spent = _duration(time.monotonic() - self._begun)
        self._show(f"{self._done} trials{resumed} in {spent}", True)

    def _show(self, text: str, last: bool) -> None:
        start, end = ("\r\x1b[K", "\n" if last else "") if self._terminal else ("", "\n")
        print(f"{start}{self._title}: {text}", end=end, file=sys.stderr, flush=True)


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
