// The sum of term(a[i], b[i]) in one launch: the last block to finish adds the partial sums.
// The including file defines `term`.
#pragma once
#include "loss/pairs.cuh"
#include "reduce.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BLOCK)
sum_terms(float* loss, const float* a, const float* b, long long n, double scale,
          ACCUMULATOR* partials, unsigned* arrivals) {
    ACCUMULATOR sum = 0;
    for_each_pair<WIDTH, LOADS>(a, b, n, global_thread(), grid_threads(),
                                [&](float x, float y) { sum += term(x, y); });
    grid_sum(loss, sum, scale, partials, arrivals);
}
