#include "limiter.cuh"
#include "ocean_slices.cuh"

struct Edge {
    int2 nodes;
    int layers;
};
struct Values {
    Vector<REAL, RUN> flux, plus_a, minus_a, plus_b, minus_b;
};

__global__ void limit(REAL* __restrict__ flux, const REAL* __restrict__ plus,
                      const REAL* __restrict__ minus, const int2* __restrict__ ends,
                      const int2* __restrict__ sides, const int* __restrict__ counts, int edges, int slice) {
    const auto describe = [&](int edge) {
        const int2 nodes = ends[edge];
        return Edge{nodes, loaded_with(layers_beside(sides[edge], counts), nodes.x, nodes.y)};
    };
    const auto load = [&](Place place, const Edge& edge) {
        Values values = {};
        if (place.is_near<MERGE>(edge.layers))
            values.flux = load_with<STREAMING, RUN>(flux + place.index());
        if (place.level >= edge.layers) return values;
        values.plus_a = place.gather<GATHERING>(plus, edge.nodes.x);
        values.minus_a = place.gather<GATHERING>(minus, edge.nodes.x);
        values.plus_b = place.gather<GATHERING>(plus, edge.nodes.y);
        values.minus_b = place.gather<GATHERING>(minus, edge.nodes.y);
        return values;
    };
    const auto store = [&](Place place, const Edge& edge, Values at) {
        if (!place.is_near<MERGE>(edge.layers)) return;
#pragma unroll
        for (int lane = 0; lane < RUN; ++lane)
            if (place.level + lane < edge.layers)
                at.flux[lane] = limited(at.flux[lane], at.plus_a[lane], at.minus_a[lane],
                                        at.plus_b[lane], at.minus_b[lane]);
        store_with<STREAMING>(flux + place.index(), at.flux);
    };
    for_each_place(edges, slice, describe, load, store);
}
