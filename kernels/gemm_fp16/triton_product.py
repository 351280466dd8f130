import triton
import triton.language as tl

GROUP = tl.constexpr(8)  # rows of tiles that run together, so that their part of B stays in L2


@triton.jit
def product(
    c: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    scale: tl.tensor,
    m: int,
    n: int,
    k: int,
    RELU: tl.constexpr,
    WHOLE_STEPS: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    in_group = GROUP * tl.cdiv(n, BN)
    top, place = tl.program_id(0) // in_group * GROUP, tl.program_id(0) % in_group
    height = tl.minimum(tl.cdiv(m, BM) - top, GROUP)
    rows = (top + place % height).to(tl.int64) * BM + tl.arange(0, BM)
    columns = (place // height).to(tl.int64) * BN + tl.arange(0, BN)
    depths = tl.arange(0, BK)

    a += rows[:, None] * k + depths
    b += depths[:, None].to(tl.int64) * n + columns
    has_row, has_column = (rows < m)[:, None], (columns < n)[None, :]
    accumulator = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        a_inside, b_inside = has_row, has_column
        if not WHOLE_STEPS:
            a_inside &= (depths < k - done)[None, :]
            b_inside &= (depths < k - done)[:, None]
        accumulator = tl.dot(tl.load(a, a_inside, 0.0), tl.load(b, b_inside, 0.0), accumulator)
        a += BK
        b += BK * tl.cast(n, tl.int64)

    accumulator *= tl.load(scale)
    if RELU:
        accumulator = tl.where(accumulator < 0, 0.0, accumulator)  # keeps a NaN
    tl.store(c + rows[:, None] * n + columns, accumulator, has_row & has_column)
