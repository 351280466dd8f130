// Computes in plain float32 the entries that the split product has left as NaN: those that depend
// on a value that is not finite, and those that the split's lost bits may have moved.
#pragma once
#include "image_rows.cuh"
#include "reduce.cuh"

constexpr int STRIP_ROWS = 16, STRIP_COLUMNS = 128;  // what one warp of the product writes
constexpr int REPAIR_THREADS = 256, ROWS_A_THREAD = STRIP_ROWS * STRIP_COLUMNS / REPAIR_THREADS;
constexpr int FEW = 16;    // entries; more are quicker as a whole strip
constexpr int DEPTH = 32;  // values of k in shared memory

struct Operands {
    const float *a, *b;
    int m, n, k;
};

// The whole block shares out one entry's terms.
__device__ __forceinline__ float dot(Operands of, int row, int column) {
    float sum = 0;
#pragma unroll 8
    for (int i = threadIdx.x; i < of.k; i += REPAIR_THREADS)
        sum += row_of(of.a, row, of.k)[i] * row_of(of.b, i, of.n)[column];
    return block_sum(sum);
}

// This thread's rows of one column, from `first` on within the strip.
__device__ __forceinline__ void multiply_strip(float (&sums)[ROWS_A_THREAD], Operands of, int top,
                                               int first, int column) {
    __shared__ float rows[STRIP_ROWS][DEPTH];
    for (int start = 0; start < of.k; start += DEPTH) {
        __syncthreads();
        for (int i = threadIdx.x; i < STRIP_ROWS * DEPTH; i += REPAIR_THREADS) {
            const int row = top + i / DEPTH, at = start + i % DEPTH;
            rows[i / DEPTH][i % DEPTH] = row < of.m && at < of.k ? row_of(of.a, row, of.k)[at] : 0;
        }
        __syncthreads();
        float parts[ROWS_A_THREAD] = {};
#pragma unroll 8
        for (int i = 0; i < DEPTH; ++i) {
            const bool is_inside = column < of.n && start + i < of.k;
            const float factor = is_inside ? row_of(of.b, start + i, of.n)[column] : 0;
#pragma unroll
            for (int j = 0; j < ROWS_A_THREAD; ++j) parts[j] += rows[first + j][i] * factor;
        }
#pragma unroll
        for (int j = 0; j < ROWS_A_THREAD; ++j) sums[j] += parts[j];
    }
}

// A block for each strip. With ordinary data, all but a few end at once.
__global__ void __launch_bounds__(REPAIR_THREADS)
repair(float* c, const bool* has_nan, const float* a, const float* b, int m, int n, int k) {
    if (!has_nan[blockIdx.x]) return;
    const Operands of{a, b, m, n, k};
    const int across = (n + STRIP_COLUMNS - 1) / STRIP_COLUMNS;
    const int top = blockIdx.x / across * STRIP_ROWS;
    const int column = blockIdx.x % across * STRIP_COLUMNS + threadIdx.x % STRIP_COLUMNS;
    const int first = threadIdx.x / STRIP_COLUMNS * ROWS_A_THREAD;
    const auto is_inside = [&](int j) { return top + first + j < m && column < n; };

    __shared__ int count;
    __shared__ int2 places[FEW];
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    for (int j = 0; j < ROWS_A_THREAD; ++j) {
        if (!is_inside(j) || !isnan(row_of(c, top + first + j, n)[column])) continue;
        if (const int at = atomicAdd(&count, 1); at < FEW) places[at] = make_int2(top + first + j, column);
    }
    __syncthreads();

    if (count <= FEW) {
        for (int i = 0; i < count; ++i) {
            const float entry = dot(of, places[i].x, places[i].y);
            if (threadIdx.x == 0) row_of(c, places[i].x, n)[places[i].y] = entry;
        }
        return;
    }
    float sums[ROWS_A_THREAD] = {};
    multiply_strip(sums, of, top, first, column);
#pragma unroll
    for (int j = 0; j < ROWS_A_THREAD; ++j)
        if (is_inside(j)) row_of(c, top + first + j, n)[column] = sums[j];
}
