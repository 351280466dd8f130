"""Show how far a sweep is, and how long the rest will take."""

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

TERMINAL_SECONDS, LOG_SECONDS = 0.2, 5.0  # between updates


class Progress:
    """A bar on a terminal, and a line now and then in a log."""

    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done, self._resumed = title, total, 0, 0
        self._bar = _start_bar(title, total) if sys.stderr.isatty() else None
        self._begun = self._shown = time.monotonic()

    def advance(self, resumed: bool = False) -> None:
        """A `resumed` trial came from the journal and says nothing about the pace."""
        self._done += 1
        self._resumed += resumed
        now, worked = time.monotonic(), self._done - self._resumed
        if not worked or now - self._shown < (TERMINAL_SECONDS if self._bar else LOG_SECONDS):
            return
        self._shown = now
        left = (now - self._begun) / worked * max(self._total - self._done, 0)
        state = f"{self._done}/{self._total} trials, about {_duration(left)} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=self._done, state=state, refresh=True)
        else:
            print(f"{self._title}: {state}", file=sys.stderr)

    def finish(self) -> None:
        if self._bar:
            self._bar.stop()
        resumed = f" ({self._resumed} resumed)" if self._resumed else ""
        spent = _duration(time.monotonic() - self._begun)
        print(f"{self._title}: {self._done} trials{resumed} in {spent}", file=sys.stderr)


def _start_bar(title: str, total: int) -> "rich.progress.Progress":
    from rich import console, progress

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[state]}"),
        console=console.Console(stderr=True),
        auto_refresh=False,  # a thread that draws would disturb what is being timed
        redirect_stdout=False,
        transient=True,
    )
    bar.add_task(title, total=total, state="")
    bar.start()
    bar.console.show_cursor()  # a job that is killed could not bring it back
    return bar


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
