#include "largest.cuh"
#include "ocean_slices.cuh"

struct Triangle {
    int layers, nodes[3];

    __device__ bool keeps(int level) const { return level == layers || level == LEVELS - 1; }
};
struct Values {
    Vector<REAL, RUN> upper[3], lower[3];
    Vector<REAL, 2 * RUN> bounds;
};

__global__ void extremes(REAL* __restrict__ bounds, const REAL* __restrict__ upper,
                         const REAL* __restrict__ lower, const int* __restrict__ corners,
                         const int* __restrict__ counts, int elements, int slice) {
    const auto describe = [&](int element) {
        const int* const nodes = corners + 3ll * element;
        const int a = nodes[0], b = nodes[1], c = nodes[2];
        return Triangle{loaded_with(counts[element] - 1, a, b, c), {a, b, c}};
    };
    const auto keeps_any = [](Place place, const Triangle& triangle) {
        return triangle.keeps(place.level) || triangle.keeps(place.level + RUN - 1);
    };
    const auto load = [&](Place place, const Triangle& triangle) {
        Values values = {};
        if (keeps_any(place, triangle)) {
            if (MERGE == 1) prefetch(bounds + 2 * place.index());
            if (MERGE > 1) values.bounds = load_with<STREAMING, 2 * RUN>(bounds + 2 * place.index());
        }
        if (place.level >= triangle.layers) return values;
#pragma unroll
        for (int corner = 0; corner < 3; ++corner) {
            values.upper[corner] = place.gather<GATHERING>(upper, triangle.nodes[corner]);
            values.lower[corner] = place.gather<GATHERING>(lower, triangle.nodes[corner]);
        }
        return values;
    };
    const auto store = [&](Place place, const Triangle& triangle, Values values) {
        const auto &high = values.upper, &low = values.lower;
#pragma unroll
        for (int lane = 0; lane < RUN; ++lane) {
            if (triangle.keeps(place.level + lane)) continue;
            const bool is_layer = place.level + lane < triangle.layers;
            values.bounds[2 * lane] = is_layer ? max(max(high[0][lane], high[1][lane]), high[2][lane])
                                               : -largest_finite<REAL>();
            values.bounds[2 * lane + 1] = is_layer ? min(min(low[0][lane], low[1][lane]), low[2][lane])
                                                   : largest_finite<REAL>();
        }
        REAL* const address = bounds + 2 * place.index();
        if (MERGE > 1 || !keeps_any(place, triangle)) return store_with<STREAMING>(address, values.bounds);
#pragma unroll
        for (int lane = 0; lane < RUN; ++lane)
            if (!triangle.keeps(place.level + lane))
                store_with<STREAMING, 2>(address + 2 * lane, {{values.bounds[2 * lane], values.bounds[2 * lane + 1]}});
    };
    for_each_place(elements, slice, describe, load, store);
}
