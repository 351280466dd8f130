"""A table as text. It needs no pandas, since every run ends with one."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

NUMBERS = ("Time", "Speed-up", "Over eager", "Over compile", "Of limit")

Columns = dict[str, list[str]]  # the cells under each heading


def as_text(table: Columns, is_terminal: bool) -> str:
    """Fitted to a terminal's width; elsewhere a plain line for each row."""
    shown = Table(
        *(
            Column(name, justify="right", no_wrap=True)
            if name in NUMBERS
            else Column(name, overflow="fold")
            for name in table
        ),
        box=None,
        pad_edge=False,
    )
    for row in zip(*table.values(), strict=True):
        shown.add_row(*map(Text, row))
    console = Console(force_terminal=is_terminal, width=None if is_terminal else 10_000)
    with console.capture() as captured:
        console.print(shown)
    return "\n".join(map(str.rstrip, captured.get().splitlines())) if table else ""
