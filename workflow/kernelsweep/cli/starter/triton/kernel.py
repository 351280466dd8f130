import triton
import triton.language as tl


@triton.jit
def scale(y: tl.tensor, x: tl.tensor, factor: float, n: int, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(y + at, factor * tl.load(x + at, inside), inside)
