"""Which elements of an output are wrong, in words that lead to the bug."""

import heapq
import math
from collections.abc import Iterable, Sequence

import numpy as np

from kernelsweep.core.poison import Poison
from kernelsweep.declaration.operation import Array
from kernelsweep.declaration.plan import Buffer

FURTHER_ELEMENTS = 3  # that are shown after the worst
NEARLY_ALL = 0.9  # a wrong element can have the right value by chance
ORDINALS = {1: "st", 2: "nd", 3: "rd"}


def element(buffer: Buffer, position: int) -> str:
    index = np.unravel_index(position, buffer.shape)
    return f"{buffer.name}[{', '.join(map(str, index))}]" if index else buffer.name


def mismatch(got: Array, answers: Sequence[Array], position: int) -> str:
    found, *wanted = (str(array.reshape(-1)[position]) for array in (got, *answers))
    return f"is {found}, expected {' or '.join(dict.fromkeys(wanted))}"


def survey(
    buffer: Buffer,
    got: Array,
    errors_in_chunks: Iterable[tuple[int, Array]],
    answers: Sequence[Array],
    tolerance: float,
    start: Array | Poison | None,
) -> str:
    """Lines to follow that on the worst element. The arrays are on the host, and `start` is what
    the output held before the call."""
    wrong, worst = np.empty(buffer.size, bool), []
    for first, errors in errors_in_chunks:
        over = wrong[first : first + errors.size] = errors > tolerance
        if over.any():
            largest = np.argsort(-errors, kind="stable")[: FURTHER_ELEMENTS + 1]
            worst += [(-errors[at], first + int(at)) for at in largest if over[at]]
    if buffer.size == 1 or not worst:
        return "\nIt was never written." if worst and _is_unwritten(got, wrong, start) else ""
    count = np.count_nonzero(wrong)
    signs = pattern(wrong.reshape(buffer.shape))
    signs += ["never written"] * _is_unwritten(got, wrong, start)
    said = f"\n{count:,} of {buffer.size:,} elements {'is' if count == 1 else 'are'} wrong"
    said += f": {', '.join(signs)}." if signs else "."
    _, *others = heapq.nsmallest(FURTHER_ELEMENTS + 1, worst)
    shown = [f"{element(buffer, at)} {mismatch(got, answers, at)}" for _, at in others]
    return said + (f"\nAlso {'; '.join(shown)}." if shown else "")


def pattern(wrong: Array) -> list[str]:
    """For each axis, the places along it that have wrong elements, if those are regular."""
    nouns = {1: ["element"], 2: ["row", "column"]}.get(wrong.ndim)
    phrases = []
    for axis, length in enumerate(wrong.shape):
        others = tuple(other for other in range(wrong.ndim) if other != axis)
        places = np.flatnonzero(wrong.any(axis=others))
        noun = nouns[axis] if nouns else "position"
        if places.size < length and (phrase := _regular(places, length, noun)):
            phrases.append(phrase if nouns else f"{phrase} along axis {axis}")
    return phrases


def _regular(places: Array, length: int, noun: str) -> str | None:
    first, last = int(places[0]), int(places[-1])
    step = int(np.gcd.reduce(np.diff(places))) if last > first else 1
    if places.size < NEARLY_ALL * ((last - first) // step + 1):
        return None
    if step > 1:
        ending = "th" if step % 100 in (11, 12, 13) else ORDINALS.get(step % 10, "th")
        return f"every {step}{ending} {noun} from {first}" if places.size > 2 else None
    count = last - first + 1
    counted = noun if count == 1 else f"{count:,} {noun}s"
    if (first == 0) != (last == length - 1):
        return f"the {'first' if first == 0 else 'last'} {counted}"
    if count == length:
        return None
    return f"{noun} {first}" if count == 1 else f"{noun}s {first} to {last}"


def _is_unwritten(got: Array, wrong: Array, start: Array | Poison | None) -> bool:
    if start is None:
        return False
    found = got.reshape(-1)[wrong].tobytes()
    if not isinstance(start, Poison):
        return found == start.reshape(-1)[wrong].tobytes()
    repeated = start.pattern(got.dtype)
    # A kernel may well write zeros.
    is_poison = found == repeated * math.ceil(len(found) / len(repeated))
    return is_poison and start is not Poison.ZERO
