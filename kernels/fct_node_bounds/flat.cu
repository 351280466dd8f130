#include "ocean_slices.cuh"

// `high` and `low` are what the outputs hold; they matter only below the layers.
__device__ __forceinline__ void store_bounds(REAL* upper, REAL* lower, Place place, int layers,
                                             Run a, Run b, Run high, Run low) {
#pragma unroll
    for (int lane = 0; lane < RUN; ++lane) {
        if (place.level + lane >= layers) continue;
        high[lane] = larger(a[lane], b[lane]);
        low[lane] = smaller(a[lane], b[lane]);
    }
    store_vector(upper + place.index(), high);
    store_vector(lower + place.index(), low);
}

__global__ void bounds(REAL* __restrict__ upper, REAL* __restrict__ lower,
                       const REAL* __restrict__ low_order, const REAL* __restrict__ tracer,
                       const int* __restrict__ counts, int nodes) {
    const Place place = Place::of_thread();
    if (!place.exists(nodes)) return;
    const int count = counts[place.column], layers = layers_of(count);
    if (!is_level_count(count, LEVELS)) return place.fill_with_nan(upper), place.fill_with_nan(lower);
    if (!place.sector_holds_any_of(layers)) return;

    Run a = {}, b = {}, high = {}, low = {};
    if (place.level < layers) {
        a = load_vector<RUN>(low_order + place.index());
        b = load_vector<RUN>(tracer + place.index());
    }
    if (place.level + RUN > layers) {
        high = *reinterpret_cast<Run*>(upper + place.index());
        low = *reinterpret_cast<Run*>(lower + place.index());
    }
    store_bounds(upper, lower, place, layers, a, b, high, low);
}
