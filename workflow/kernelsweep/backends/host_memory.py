"""Fill and read the rows of a matrix on several cores: one cannot use the memory's bandwidth."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from kernelsweep.core.files import checksum
from kernelsweep.declaration.operation import Array

PIECE_BYTES = 2**22  # fewer do not repay starting a thread

Result = TypeVar("Result")


def assign(rows: Array, values: Array, cores: int) -> None:
    """`values` are one row, or one element."""
    values = np.broadcast_to(values, rows.shape[1:])
    _in_shares(lambda own: np.copyto(rows[:, own], values[own]), len(values), rows.nbytes, cores)


def checksums(rows: Array, cores: int) -> list[str]:
    """For each row of bytes. It does not depend on the other rows, or on the cores."""
    starts = range(0, max(rows.shape[1], 1), PIECE_BYTES)
    pieces = [row[start : start + PIECE_BYTES] for row in rows for start in starts]
    shares = _in_shares(lambda own: [*map(checksum, pieces[own])], len(pieces), rows.nbytes, cores)
    sums = itertools.chain(*shares)
    return ["".join(itertools.islice(sums, len(starts))) for _ in rows]


def _in_shares(
    work: Callable[[slice], Result], length: int, nbytes: int, cores: int
) -> list[Result]:
    if (count := min(cores, nbytes // PIECE_BYTES)) < 2:
        return [work(slice(None))]
    shares = [slice(n * length // count, (n + 1) * length // count) for n in range(count)]
    with ThreadPoolExecutor(count - 1) as threads:
        others = threads.map(work, shares[1:])
        return [work(shares[0]), *others]
