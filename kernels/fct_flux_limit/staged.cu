#include "ocean_staged.cuh"
#include "run.cuh"

struct Stage {
    Run flux[RUNS], plus_a[RUNS], minus_a[RUNS], plus_b[RUNS], minus_b[RUNS];
    int layers;
};

__global__ void __launch_bounds__(BLOCK)
limit(REAL* flux, const REAL* plus, const REAL* minus, const int2* __restrict__ ends,
      const int2* __restrict__ sides, const int* __restrict__ counts, int edges) {
    const auto request = [&](Place top, Stage& stage, Fetch& fetch) {
        const int2 nodes = ends[top.column];
        const int layers = loaded_with(layers_beside(sides[top.column], counts), nodes.x, nodes.y);
        const int levels = staged_levels(stage.layers = layers);
        fetch(stage.flux, flux + top.index(), levels);
        fetch(stage.plus_a, top.in(plus, nodes.x), levels);
        fetch(stage.minus_a, top.in(minus, nodes.x), levels);
        fetch(stage.plus_b, top.in(plus, nodes.y), levels);
        fetch(stage.minus_b, top.in(minus, nodes.y), levels);
    };
    const auto visit = [&](Place place, const Stage& stage, int run) {
        if (place.sector_holds_any_of(stage.layers))
            store_limited(flux, place, stage.layers, stage.flux[run], stage.plus_a[run],
                          stage.minus_a[run], stage.plus_b[run], stage.minus_b[run]);
    };
    for_each_staged_run<Stage>(edges, request, visit);
}
