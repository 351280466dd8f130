#include "run.cuh"

__global__ void bounds(REAL* __restrict__ upper, REAL* __restrict__ lower,
                       const REAL* __restrict__ low_order, const REAL* __restrict__ tracer,
                       const int* __restrict__ counts, int nodes) {
    const Place place = Place::of_thread();
    if (!place.exists(nodes)) return;
    const int layers = counts[place.column] - 1;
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
