import triton
import triton.language as tl


@triton.jit
def add(c: tl.tensor, a: tl.tensor, b: tl.tensor, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(c + at, tl.load(a + at, inside) + tl.load(b + at, inside), inside)
