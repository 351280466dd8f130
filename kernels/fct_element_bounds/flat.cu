#include "triangle.cuh"
#include "ocean_slices.cuh"

using Pairs = Vector<REAL, 2 * RUN>;

__device__ __forceinline__ bool is_kept(int level, int layers) {
    return level == layers || (level == LEVELS - 1 && level > layers);
}

// `pairs` is what the output holds; it matters only at the kept levels.
__device__ __forceinline__ void store_extremes(REAL* bounds, Place place, int layers,
                                               const Run (&high)[3], const Run (&low)[3], Pairs pairs) {
    constexpr REAL LARGEST = largest_finite<REAL>();
#pragma unroll
    for (int lane = 0; lane < RUN; ++lane) {
        if (is_kept(place.level + lane, layers)) continue;
        const bool is_layer = place.level + lane < layers;
        pairs[2 * lane] = is_layer ? larger(larger(high[0][lane], high[1][lane]), high[2][lane]) : -LARGEST;
        pairs[2 * lane + 1] = is_layer ? smaller(smaller(low[0][lane], low[1][lane]), low[2][lane]) : LARGEST;
    }
    store_streaming(bounds + 2 * place.index(), pairs);  // which leaves the cache to the nodes
}

__global__ void extremes(REAL* __restrict__ bounds, const REAL* __restrict__ upper,
                         const REAL* __restrict__ lower, const int* __restrict__ corners,
                         const int* __restrict__ counts, int mesh_nodes, int elements) {
    const Place place = Place::of_thread();
    if (!place.exists(elements)) return;
    const int* const own = corners + 3ll * place.column;
    const int nodes[] = {own[0], own[1], own[2]};
    const int count = counts[place.column];
    if (!is_triangle(nodes, mesh_nodes, count, LEVELS)) return place.fill_with_nan<2>(bounds);
    const int layers = count - 1;

    Pairs pairs = {};
    if (is_kept(place.level, layers) || is_kept(place.level + RUN - 1, layers))
        pairs = load_streaming<2 * RUN>(bounds + 2 * place.index());
    Run high[3] = {}, low[3] = {};
    if (place.level < layers) {
#pragma unroll
        for (int corner = 0; corner < 3; ++corner) {
            high[corner] = place.gather(upper, nodes[corner]);
            low[corner] = place.gather(lower, nodes[corner]);
        }
    }
    store_extremes(bounds, place, layers, high, low, pairs);
}
