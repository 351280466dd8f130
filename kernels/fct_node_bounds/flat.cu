#include "ocean_slices.cuh"

using Levels = Vector<REAL, RUN>;
struct Values {
    Levels low_order, tracer, upper, lower;
};

__global__ void bounds(REAL* __restrict__ upper, REAL* __restrict__ lower,
                       const REAL* __restrict__ low_order, const REAL* __restrict__ tracer,
                       const int* __restrict__ counts, int nodes, int slice) {
    constexpr int WRITTEN = MERGE < 16 ? 16 : MERGE;
    const auto describe = [&](int node) { return counts[node] - 1; };
    const auto load = [&](Place place, int layers) {
        Values values = {};
        if (place.level < layers) {
            values.low_order = load_with<STREAMING, RUN>(low_order + place.index());
            values.tracer = load_with<STREAMING, RUN>(tracer + place.index());
        }
        if (MERGE >= 16 && place.level + RUN > layers && place.is_near<WRITTEN>(layers)) {
            values.upper = load_with<0, RUN>(upper + place.index());
            values.lower = load_with<0, RUN>(lower + place.index());
        }
        if (MERGE == 1 && place.level < layers && place.level + RUN >= layers &&
            layers % (32 / sizeof(REAL))) {
            prefetch(upper + place.index());
            prefetch(lower + place.index());
        }
        return values;
    };
    const auto store = [&](Place place, int layers, Values values) {
        if (!place.is_near<WRITTEN>(layers)) return;
#pragma unroll
        for (int lane = 0; lane < RUN; ++lane) {
            if (place.level + lane >= layers) continue;
            values.upper[lane] = max(values.low_order[lane], values.tracer[lane]);
            values.lower[lane] = min(values.low_order[lane], values.tracer[lane]);
        }
        if (MERGE >= 16 || place.level + RUN <= layers) {
            store_with<STORING>(upper + place.index(), values.upper);
            store_with<STORING>(lower + place.index(), values.lower);
            return;
        }
#pragma unroll
        for (int lane = 0; lane < RUN - 1; ++lane) {
            if (place.level + lane >= layers) continue;
            upper[place.index() + lane] = values.upper[lane];
            lower[place.index() + lane] = values.lower[lane];
        }
    };
    for_each_place(nodes, slice, describe, load, store);
}
