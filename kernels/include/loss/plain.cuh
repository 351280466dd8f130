// The sum of term(a[i], b[i]) in two launches. The including file defines `term`.
#pragma once
#include "loss/finish.cuh"
#include "vector.cuh"

__global__ void partial_sums(float* partials, const float* a, const float* b, long long n) {
    float sum = 0;
    for (long long i = global_thread(); i < n; i += grid_threads()) sum += term(a[i], b[i]);
    sum = block_sum(sum);
    if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}
