"""`load`: choose a winner, and call it on a program's own arrays.

It may import `tuning` and what lies below it.
"""

from kernelsweep.core.errors import InputError


class ArgumentError(InputError, TypeError, ValueError):
    """A call that the operation cannot serve. Either of Python's usual kinds catches it."""
