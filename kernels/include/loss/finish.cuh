#pragma once
#include "reduce.cuh"

// One block adds what the launch before it left.
__global__ void finish_sum(float* loss, const float* partials, long long count, double scale) {
    const float sum = block_sum_of(partials, count);
    if (threadIdx.x == 0) *loss = static_cast<float>(sum * scale);
}
