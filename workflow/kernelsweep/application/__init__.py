"""Run the winners on an application's own arrays. `kernelsweep.load` is the way in."""

from kernelsweep.errors import InputError


class ArgumentError(InputError, TypeError, ValueError):
    """A call that the operation cannot serve. Either of Python's usual kinds catches it."""
