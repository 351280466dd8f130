import triton
import triton.language as tl


@triton.jit
def partial_sums(sums: tl.tensor, a: tl.tensor, b: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    lanes = tl.zeros((BLOCK,), tl.float32)
    for tile in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        at = tl.cast(tile, tl.int64) * BLOCK + tl.arange(0, BLOCK)
        inside = at < n
        lanes += tl.abs(tl.load(a + at, inside, 0.0) - tl.load(b + at, inside, 0.0))
    tl.store(sums + tl.program_id(0), tl.sum(lanes))


@triton.jit(do_not_specialize=["count"])
def total(loss: tl.tensor, sums: tl.tensor, count: int, scale: float, MOST: tl.constexpr) -> None:
    at = tl.arange(0, MOST)
    tl.store(loss, scale * tl.sum(tl.load(sums + at, at < count, 0.0)))
