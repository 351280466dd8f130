#include "ocean_staged.cuh"
#include "run.cuh"

struct Stage {
    Run low_order[RUNS], tracer[RUNS];
    Run upper[SECTOR / RUN], lower[SECTOR / RUN];  // the sector in which the layers end
    int layers;
};

__global__ void __launch_bounds__(BLOCK)
bounds(REAL* upper, REAL* lower, const REAL* low_order, const REAL* tracer,
       const int* __restrict__ counts, int nodes) {
    const auto request = [&](Place top, Stage& stage, Fetch& fetch) {
        const int layers = stage.layers = counts[top.column] - 1;
        fetch(stage.low_order, low_order + top.index(), staged_levels(layers));
        fetch(stage.tracer, tracer + top.index(), staged_levels(layers));
        if (layers % SECTOR == 0 || !in_slice(layers)) return;
        const Place last{top.column, layers & -SECTOR};
        fetch(stage.upper, upper + last.index(), SECTOR);
        fetch(stage.lower, lower + last.index(), SECTOR);
    };
    const auto visit = [&](Place place, const Stage& stage, int run) {
        if (!place.sector_holds_any_of(stage.layers)) return;
        const int in_sector = run % (SECTOR / RUN);
        store_bounds(upper, lower, place, stage.layers, stage.low_order[run], stage.tracer[run],
                     stage.upper[in_sector], stage.lower[in_sector]);
    };
    for_each_staged_run<Stage>(nodes, request, visit);
}
