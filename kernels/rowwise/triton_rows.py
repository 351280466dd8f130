"""The Triton kernels. A program takes a row in blocks, and its second reading hits the cache."""

import triton
import triton.language as tl

LOWEST = tl.constexpr(-3.4028234e38)  # as in summaries.cuh


@triton.jit
def _load(row: tl.tensor, columns: tl.tensor, length: int, beyond: tl.constexpr) -> tl.tensor:
    inside = columns < length
    return tl.where(inside, tl.load(row + columns, inside).to(tl.float32), beyond)


@triton.jit
def _exponentials(row: tl.tensor, length: int, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    largest, total = tl.full((), LOWEST, tl.float32), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, length, BLOCK):
        x = _load(row, start + tl.arange(0, BLOCK), length, -float("inf"))
        top = tl.maximum(largest, tl.max(x))
        total = total * tl.exp(largest - top) + tl.exp(x - top)
        largest = top
    return largest, tl.sum(total)


@triton.jit
def _dot(first: tl.tensor, second: tl.tensor, length: int, BLOCK: tl.constexpr) -> tl.tensor:
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, length, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        total += _load(first, columns, length, 0.0) * _load(second, columns, length, 0.0)
    return tl.sum(total)


@triton.jit
def softmax(y: tl.tensor, x: tl.tensor, length: int, BLOCK: tl.constexpr) -> None:
    offset = tl.program_id(0).to(tl.int64) * length
    largest, total = _exponentials(x + offset, length, BLOCK)
    for start in range(0, length, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = tl.exp(_load(x + offset, columns, length, 0.0) - largest) * (1 / total)
        tl.store(y + offset + columns, values, columns < length)


@triton.jit
def softmax_grad(
    dx: tl.tensor, y: tl.tensor, g: tl.tensor, length: int, BLOCK: tl.constexpr
) -> None:
    offset = tl.program_id(0).to(tl.int64) * length
    dot = _dot(y + offset, g + offset, length, BLOCK)
    for start in range(0, length, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        centred = _load(g + offset, columns, length, 0.0) - dot
        values = _load(y + offset, columns, length, 0.0) * centred
        tl.store(dx + offset + columns, values, columns < length)


@triton.jit
def rms_norm(
    y: tl.tensor, x: tl.tensor, w: tl.tensor, epsilon: float, length: int, BLOCK: tl.constexpr
) -> None:
    offset = tl.program_id(0).to(tl.int64) * length
    r = tl.rsqrt(_dot(x + offset, x + offset, length, BLOCK) / length + epsilon)
    for start in range(0, length, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        values = _load(x + offset, columns, length, 0.0) * r * _load(w, columns, length, 0.0)
        tl.store(y + offset + columns, values, columns < length)


@triton.jit
def rms_norm_grad(
    dx: tl.tensor,
    partials: tl.tensor,
    x: tl.tensor,
    w: tl.tensor,
    g: tl.tensor,
    epsilon: float,
    rows: int,
    length: int,
    BLOCK: tl.constexpr,
) -> None:
    """A program takes several rows, and adds their part of dw to its own row of `partials`."""
    partials += tl.program_id(0).to(tl.int64) * length
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        offset = tl.cast(row, tl.int64) * length
        squares, dots = tl.zeros((BLOCK,), tl.float32), tl.zeros((BLOCK,), tl.float32)
        for start in range(0, length, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            xs, gs = (
                _load(x + offset, columns, length, 0.0),
                _load(g + offset, columns, length, 0.0),
            )
            squares += xs * xs
            dots += gs * _load(w, columns, length, 0.0) * xs
        r = tl.rsqrt(tl.sum(squares) / length + epsilon)
        of_g = tl.where(length == 1, r * r * epsilon, 1.0)  # as in slopes.cuh
        of_x = tl.where(length == 1, 0.0, r * tl.sum(dots) / length)
        for start in range(0, length, BLOCK):
            columns = start + tl.arange(0, BLOCK)
            normed = r * _load(x + offset, columns, length, 0.0)
            gs = _load(g + offset, columns, length, 0.0)
            values = r * (of_g * gs * _load(w, columns, length, 0.0) - of_x * normed)
            tl.store(dx + offset + columns, values, columns < length)
            added = _load(partials, columns, length, 0.0) + gs * normed
            tl.store(partials + columns, added, columns < length)
        tl.debug_barrier()  # another thread may read these sums for the next row


@triton.jit
def cross_entropy(
    losses: tl.tensor,
    lse: tl.tensor,
    x: tl.tensor,
    t: tl.tensor,
    ignore_index: int,
    length: int,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    label = tl.load(t + row)
    is_column = (label >= 0) & (label < length)
    logit = tl.load(x + row * length + label, is_column).to(tl.float32)
    target = tl.where(is_column, logit, float("nan"))
    largest, total = _exponentials(x + row * length, length, BLOCK)
    tl.store(lse + row, largest + tl.log(total))
    tl.store(losses + row, tl.where(label == ignore_index, 0.0, largest - target + tl.log(total)))


@triton.jit
def cross_entropy_grad(
    dx: tl.tensor,
    x: tl.tensor,
    t: tl.tensor,
    lse: tl.tensor,
    scale: tl.tensor,
    ignore_index: int,
    length: int,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64)
    label, shift = tl.load(t + row), tl.load(lse + row)
    factor = tl.where((label >= 0) & (label < length), tl.load(scale), float("nan"))
    for start in range(0, length, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        roots = tl.exp((_load(x + row * length, columns, length, 0.0) - shift) / 2)
        shares = roots * roots  # keeps the subnormal ones, which a large factor brings back
        values = factor * tl.where(columns == label, shares - 1, shares)
        values = tl.where(label == ignore_index, 0.0, values)
        tl.store(dx + row * length + columns, values, columns < length)
