// The sum of term(a[i], b[i]) in one launch. The including file defines `term`.
#pragma once
#include "loss/collect.cuh"
#include "loss/pairs.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BLOCK)
sum_terms(float* loss, const float* a, const float* b, long long n, double scale, Message* boxes) {
    constexpr long long TILE = BLOCK * LOADS;
    ACCUMULATOR sum = 0;
    if (!is_collector())
        for_each_pair<WIDTH, LOADS>(a, b, n, blockIdx.x * TILE + threadIdx.x, BLOCK,
                                    senders() * TILE, [&](float x, float y) { sum += term(x, y); });
    collect_loss(loss, sum, scale, boxes);
}
