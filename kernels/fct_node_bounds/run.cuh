#pragma once
#include "ocean_slices.cuh"

// `high` and `low` are what the outputs hold; they matter only below the layers.
__device__ __forceinline__ void store_bounds(REAL* upper, REAL* lower, Place place, int layers,
                                             Run a, Run b, Run high, Run low) {
#pragma unroll
    for (int lane = 0; lane < RUN; ++lane) {
        if (place.level + lane >= layers) continue;
        high[lane] = max(a[lane], b[lane]);
        low[lane] = min(a[lane], b[lane]);
    }
    store_vector(upper + place.index(), high);
    store_vector(lower + place.index(), low);
}
