// What both CUDA implementations share: a row's coefficients, and the last step of dw.
#pragma once

#include "../rowwise/summaries.cuh"
#include "overlap.cuh"

// From a row's sums of x x and of g w x.
struct Slopes {
    float r, of_g = 1, of_x;

    __device__ Slopes(float squares, float dot, float length, float epsilon)
        : r(rsqrtf(__fdividef(squares, length) + epsilon)), of_x(r * __fdividef(dot, length)) {
        // In a row of one the two terms cancel, but for this, which rounding would drown.
        if (length == 1) of_g = r * r * epsilon, of_x = 0;
    }
    __device__ float dx(float gw, float normed) const { return r * (of_g * gw - of_x * normed); }
};

constexpr int SUM_ROWS = 8;

// Adds the rows of `partials`, always in the same order. Blocks are WARP by SUM_ROWS.
__global__ void __launch_bounds__(WARP * SUM_ROWS)
sum_partials(float* dw, const float* partials, int count, long long length) {
    __shared__ float sums[SUM_ROWS][WARP];
    const long long column = 1LL * blockIdx.x * WARP + threadIdx.x;
    const auto partial = [&](long long row) { return __ldcg(partials + row * length + column); };
    wait_for_previous_launch();
    float sum = strided_sum<float>(threadIdx.y, column < length ? count : 0, SUM_ROWS, partial);
    sums[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || column >= length) return;
#pragma unroll
    for (int row = 1; row < SUM_ROWS; ++row) sum += sums[row][threadIdx.x];
    dw[column] = sum;
}
