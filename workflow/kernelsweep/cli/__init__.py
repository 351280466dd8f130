"""The command line. Commands import what they need when they run, so that each starts quickly.

It may import every package but `torch`.
"""

import sys

import typer

from kernelsweep.cli import commands, gate, history, judge, show
from kernelsweep.core.errors import InputError, MachineError

app = typer.Typer(
    help="Check, tune and compare kernels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.callback()(commands.options)
app.command(context_settings=commands.PASS_THROUGH)(commands.run)
app.command()(commands.init)
app.command()(commands.new)
app.command("list")(commands.list_operations)
app.command("try")(commands.try_one)
app.command()(judge.judge)
app.command()(show.show)
app.command()(commands.export)
app.command()(gate.check)
app.command()(gate.compare)
app.command()(history.history)
app.command()(history.prune)


def main() -> None:
    try:
        app(prog_name="kernelsweep")
    except (InputError, MachineError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
