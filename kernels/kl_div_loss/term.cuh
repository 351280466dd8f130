#pragma once

// The special-function unit's logarithm is within 3 ulp, or 2^-21 near p = 1. The library's
// takes twenty instructions, which is more than the memory leaves time for.
__device__ __forceinline__ float term(float log_q, float p) {
    return p * ((p == 0 ? 0 : __logf(p)) - log_q);
}
