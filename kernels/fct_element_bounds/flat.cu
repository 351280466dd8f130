#include "run.cuh"

__global__ void extremes(REAL* __restrict__ bounds, const REAL* __restrict__ upper,
                         const REAL* __restrict__ lower, const int* __restrict__ corners,
                         const int* __restrict__ counts, int elements) {
    const Place place = Place::of_thread();
    if (!place.exists(elements)) return;
    const int* const own = corners + 3ll * place.column;
    const int nodes[] = {own[0], own[1], own[2]};
    const int layers = loaded_with(counts[place.column] - 1, nodes[0], nodes[1], nodes[2]);

    Pairs pairs = {};
    if (is_kept(place.level, layers) || is_kept(place.level + RUN - 1, layers))
        pairs = *reinterpret_cast<Pairs*>(bounds + 2 * place.index());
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
