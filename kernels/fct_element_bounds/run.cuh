#pragma once
#include "largest.cuh"
#include "ocean_slices.cuh"

using Pairs = Vector<REAL, 2 * RUN>;

__device__ __forceinline__ bool is_kept(int level, int layers) {
    return level == layers || level == LEVELS - 1;
}

// `pairs` is what the output holds; it matters only at the kept levels.
__device__ __forceinline__ void store_extremes(REAL* bounds, Place place, int layers,
                                               const Run (&high)[3], const Run (&low)[3], Pairs pairs) {
    constexpr REAL LARGEST = largest_finite<REAL>();
#pragma unroll
    for (int lane = 0; lane < RUN; ++lane) {
        if (is_kept(place.level + lane, layers)) continue;
        const bool is_layer = place.level + lane < layers;
        pairs[2 * lane] = is_layer ? max(max(high[0][lane], high[1][lane]), high[2][lane]) : -LARGEST;
        pairs[2 * lane + 1] = is_layer ? min(min(low[0][lane], low[1][lane]), low[2][lane]) : LARGEST;
    }
    store_streaming(bounds + 2 * place.index(), pairs);  // which leaves the cache to the nodes
}
