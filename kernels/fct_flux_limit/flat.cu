#include "run.cuh"

__global__ void limit(REAL* __restrict__ flux, const REAL* __restrict__ plus,
                      const REAL* __restrict__ minus, const int2* __restrict__ ends,
                      const int2* __restrict__ sides, const int* __restrict__ counts, int edges) {
    const Place place = Place::of_thread();
    if (!place.exists(edges)) return;
    const int2 nodes = ends[place.column];
    const int layers = loaded_with(layers_beside(sides[place.column], counts), nodes.x, nodes.y);
    if (!place.sector_holds_any_of(layers)) return;

    store_limited(flux, place, layers, load_streaming<RUN>(flux + place.index()),
                  place.gather(plus, nodes.x), place.gather(minus, nodes.x),
                  place.gather(plus, nodes.y), place.gather(minus, nodes.y));
}
