#pragma once
#include "limiter.cuh"
#include "ocean_slices.cuh"

__device__ __forceinline__ void store_limited(REAL* flux, Place place, int layers, Run own,
                                              Run plus_a, Run minus_a, Run plus_b, Run minus_b) {
#pragma unroll
    for (int lane = 0; lane < RUN; ++lane)
        if (place.level + lane < layers)
            own[lane] = limited(own[lane], plus_a[lane], minus_a[lane], plus_b[lane], minus_b[lane]);
    store_streaming(flux + place.index(), own);  // which leaves the cache to the nodes
}
