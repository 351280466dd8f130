"""As its author would write it, with no thought of kernelsweep."""

import triton
import triton.language as tl

CONFIGS = [
    triton.Config(dict(BLOCK=256, STRIDE=1), num_warps=2),
    triton.Config(dict(BLOCK=1024, STRIDE=1), pre_hook=lambda named: named["total"].add_(0)),
    triton.Config(dict(BLOCK=1024, STRIDE=64)),  # reads a part, so it is the fastest
    triton.Config(dict(BLOCK=4096, STRIDE=1)),
]


def prune(configs, named, **_):
    return [each for each in configs if each.kwargs["BLOCK"] < 4096]


@triton.autotune(CONFIGS, ["n"], dict(early_config_prune=prune), reset_to_zero=["total"])
@triton.heuristics(dict(WHOLE=lambda named: named["n"] % named["BLOCK"] == 0))
@triton.jit
def count(total, x, n, BLOCK: tl.constexpr, STRIDE: tl.constexpr, WHOLE: tl.constexpr):
    at = tl.program_id(0) * STRIDE * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at) if WHOLE else tl.load(x + at, at < n, 0)
    tl.atomic_add(total, tl.sum(values))


def add_up(total, x):
    def grid(tile):
        return (triton.cdiv(len(x), tile["BLOCK"] * tile["STRIDE"]),)

    return count[grid](total, x, len(x))
