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

__global__ void limit(REAL* __restrict__ flux, const REAL* __restrict__ plus,
                      const REAL* __restrict__ minus, const int2* __restrict__ ends,
                      const int2* __restrict__ sides, const int* __restrict__ counts,
                      int mesh_nodes, int elements, int edges) {
    const Place place = Place::of_thread();
    if (!place.exists(edges)) return;
    place.prefetch(ends, edges);
    place.prefetch(sides, edges);
    const int2 nodes = ends[place.column];
    const int layers = layers_beside(nodes, sides[place.column], counts, mesh_nodes, elements, LEVELS);
    if (layers == NO_EDGE) return place.fill_with_nan(flux);
    if (!place.sector_holds_any_of(layers)) return;

    store_limited(flux, place, layers, load_streaming<RUN>(flux + place.index()),
                  place.gather(plus, nodes.x), place.gather(minus, nodes.x),
                  place.gather(plus, nodes.y), place.gather(minus, nodes.y));
}
