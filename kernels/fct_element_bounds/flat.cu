#include "triangle.cuh"
#include "ocean_slices.cuh"

// A run's pairs of bounds, in parts that one access can move.
struct Pairs {
    static constexpr int PARTS = sizeof(Run) == 16 ? 2 : 1, WIDTH = 2 * RUN / PARTS;
    Vector<REAL, WIDTH> parts[PARTS];

    __device__ REAL& operator[](int i) { return parts[i / WIDTH][i % WIDTH]; }

    // Both leave the cache to the nodes.
    __device__ void load(const REAL* first) {
#pragma unroll
        for (int i = 0; i < PARTS; ++i) parts[i] = load_streaming<WIDTH>(first + i * WIDTH);
    }
    __device__ void store(REAL* first) const {
#pragma unroll
        for (int i = 0; i < PARTS; ++i) store_streaming(first + i * WIDTH, parts[i]);
    }
};

__device__ __forceinline__ bool is_kept(int level, int layers) {
    return level == layers || (level == LEVELS - 1 && level > layers);
}

__global__ void __launch_bounds__(BLOCK)
extremes(REAL* __restrict__ bounds, const REAL* __restrict__ upper, const REAL* __restrict__ lower,
         const int* __restrict__ corners, const int* __restrict__ counts, int mesh_nodes,
         int elements) {
    const Place place = Place::of_thread();
    if (!place.exists(elements)) return;
    place.prefetch(corners, elements, 3);
    place.prefetch(counts, elements);
    const int* const own = corners + 3ll * place.column;
    const int nodes[] = {own[0], own[1], own[2]};
    const int count = counts[place.column];
    if (!is_triangle(nodes, mesh_nodes, count, LEVELS)) return place.fill_with_nan<2>(bounds);
    const int layers = count - 1;

    Pairs pairs;  // what the output holds matters only at the kept levels
    if (unsigned(layers - place.level) < RUN || place.level + RUN == LEVELS)
        pairs.load(bounds + 2 * place.index());
    Run high[3], low[3];
    if (place.level < layers) {
#pragma unroll
        for (int corner = 0; corner < 3; ++corner) {
            high[corner] = place.gather(upper, nodes[corner]);
            low[corner] = place.gather(lower, nodes[corner]);
        }
    }
#pragma unroll
    for (int i = 0; i < RUN; ++i) {
        if (place.level + i < layers) {
            pairs[2 * i] = larger(larger(high[0][i], high[1][i]), high[2][i]);
            pairs[2 * i + 1] = smaller(smaller(low[0][i], low[1][i]), low[2][i]);
        } else if (!is_kept(place.level + i, layers)) {
            pairs[2 * i] = -largest_finite<REAL>();
            pairs[2 * i + 1] = largest_finite<REAL>();
        }
    }
    pairs.store(bounds + 2 * place.index());
}
