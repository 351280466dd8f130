#include "segments.cuh"
#include "summary.cuh"

// The bits below `count`, which may be any number.
__device__ __forceinline__ unsigned bits_below(int count) {
    return __funnelshift_lc(ALL_LANES, 0, max(count, 0));
}

__global__ void __launch_bounds__(BLOCK)
peel(int* __restrict__ degrees, int* __restrict__ counts, int* __restrict__ minima,
     const int* __restrict__ columns, const int* __restrict__ ends, int n, int size) {
    const int i = blockIdx.x * BLOCK + threadIdx.x, lane = threadIdx.x % WARP;
    const int start = segment_start(ends, min(i, n), size), end = segment_end(ends, min(i, n - 1), size);
    const int before = i < n ? degrees[i] : 0;
    const int warp_start = __shfl_sync(ALL_LANES, start, 0);
    const int warp_end = __shfl_sync(ALL_LANES, end, WARP - 1);

    int left = 0;
    for (int base = warp_start; base < warp_end; base += LOADS * WARP) {
        int links[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; ++k) {
            const int entry = base + k * WARP + lane;
            links[k] = entry < warp_end ? columns[entry] : REMOVED;
        }
#pragma unroll
        for (int k = 0; k < LOADS; ++k) {
            const int first = base + k * WARP;
            const unsigned own = bits_below(end - first) & ~bits_below(start - first);
            left += __popc(__ballot_sync(ALL_LANES, links[k] != REMOVED) & own);
        }
    }
    const int degree = min(before, left);
    if (i < n) degrees[i] = degree;
    summarise(counts, minima, degree);
}
