#include "ocean_staged.cuh"
#include "run.cuh"

struct Stage {
    Run upper[3][RUNS], lower[3][RUNS];
    Pairs below_layers, at_bottom;  // the runs with the two kept levels
    int layers;
};

__global__ void __launch_bounds__(BLOCK)
extremes(REAL* bounds, const REAL* upper, const REAL* lower, const int* __restrict__ corners,
         const int* __restrict__ counts, int elements) {
    const auto request = [&](Place top, Stage& stage, Fetch& fetch) {
        const int* const own = corners + 3ll * top.column;
        const int nodes[] = {own[0], own[1], own[2]};
        const int layers = loaded_with(counts[top.column] - 1, nodes[0], nodes[1], nodes[2]);
        stage.layers = layers;
        const auto fetch_kept = [&](Pairs& target, int level) {
            if (in_slice(level))
                fetch(&target, bounds + 2 * Place{top.column, level & -RUN}.index(), 2 * RUN);
        };
        fetch_kept(stage.below_layers, layers);
        fetch_kept(stage.at_bottom, LEVELS - 1);
#pragma unroll
        for (int corner = 0; corner < 3; ++corner) {
            fetch(stage.upper[corner], top.in(upper, nodes[corner]), staged_levels(layers));
            fetch(stage.lower[corner], top.in(lower, nodes[corner]), staged_levels(layers));
        }
    };
    const auto visit = [&](Place place, const Stage& stage, int run) {
        const Run high[] = {stage.upper[0][run], stage.upper[1][run], stage.upper[2][run]};
        const Run low[] = {stage.lower[0][run], stage.lower[1][run], stage.lower[2][run]};
        const Pairs* const held = place.level + RUN == LEVELS ? &stage.at_bottom : &stage.below_layers;
        store_extremes(bounds, place, stage.layers, high, low, *held);
    };
    for_each_staged_run<Stage>(elements, request, visit);
}
