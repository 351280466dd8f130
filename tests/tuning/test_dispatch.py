"""Which implementations `dispatch` goes on sweeping."""

from kernelsweep.tuning.dispatch import TRYOUTS, outclassed
from kernelsweep.tuning.shapes import Key


def at(**times):
    return {Key(name, str(n)): each for name, own in times.items() for n, each in enumerate(own)}


def test_only_what_has_had_its_chance_and_never_came_close_is_left_out():
    usual = [at(fast=[3, 1], slow=[2], specialist=[2]) for _ in range(TRYOUTS - 1)]
    assert outclassed(usual) == set()
    special = at(fast=[1], slow=[1.5], specialist=[4, 1.05], seldom_allowed=[9])
    assert outclassed([*usual, special, at()]) == {"slow"}
