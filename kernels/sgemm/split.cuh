// Splits float32 operands into pairs of float16. Each line (a row of a, a column of b) is first
// scaled by a power of two that puts its largest entry near the top of float16's range. A pair then
// holds 22 bits of every entry within 2^-17 of the largest. Smaller ones are counted, as each may
// be off by 2^-25 on that scale.
//
// The result is [slices][lines][2][SLICE]: for SLICE values of k, high parts and then low parts.
#pragma once
#include <cuda_fp16.h>

#include "image_rows.cuh"
#include "reduce.cuh"

constexpr int SLICE = 32;
constexpr int PIECE = 8;  // the values of k that one thread splits
constexpr int PIECES = SLICE / PIECE;
constexpr int SPLIT_THREADS = 256;

struct __align__(8) Line {
    unsigned largest;  // magnitude
    unsigned small;    // entries that have lost bits
};

// A small entry times the other operand's largest is off by at most 2^-10, which is float32's own
// rounding in a scaled sum of 2^14.
__device__ __forceinline__ bool may_be_off(float scaled_sum, Line row, Line column) {
    return fabsf(scaled_sum) < 0x1p14f * (row.small + column.small);
}

// Magnitudes compare as their bits do.
__device__ __forceinline__ unsigned magnitude(float value) {
    return __float_as_uint(fabsf(value));
}

// The power of two that takes a magnitude into [2^14, 2^15).
__device__ __forceinline__ int shift_for(unsigned largest) {
    return 127 + 14 - static_cast<int>(largest >> 23);
}

// value * 2^shift, in two steps because a shift can exceed the exponents of float32. Past these
// bounds any sum of scaled products has underflowed.
__device__ __forceinline__ float scale(float value, int shift) {
    const int bounded = min(max(shift, -252), 252), first = bounded >> 1;
    return value * __int_as_float((127 + first) << 23) * __int_as_float((127 + bounded - first) << 23);
}

// Returns how many of the values are small.
__device__ __forceinline__ unsigned store_split(__half* pairs, int line, int lines, int first,
                                                const float (&values)[PIECE], unsigned largest) {
    Vector<__half, PIECE> high, low;
    unsigned small = 0;
#pragma unroll
    for (int i = 0; i < PIECE; ++i) {
        const float scaled = scale(values[i], shift_for(largest));
        high[i] = __float2half(scaled);
        low[i] = __float2half(scaled - __half2float(high[i]));
        small += values[i] != 0 && fabsf(scaled) < 0x1p-3f;
    }
    __half* slice = row_of(pairs, first / SLICE * lines + line, 2 * SLICE);
    store_vector(slice + first % SLICE, high);
    store_vector(slice + SLICE + first % SLICE, low);
    return small;
}

// A block for each row. Its second reading of the row comes from the cache.
template <int WIDTH>
__global__ void __launch_bounds__(SPLIT_THREADS)
split_rows(__half* pairs, Line* lines, const float* a, int m, int k) {
    const float* row = row_of(a, blockIdx.x, k);
    float values[PIECE];
    unsigned most = 0;
#pragma unroll 2
    for (int first = threadIdx.x * PIECE; first < k; first += SPLIT_THREADS * PIECE) {
        load_run<WIDTH>(values, row, first, k);
        for (const float value : values) most = max(most, magnitude(value));
    }
    most = block_reduce(most, Max{}, 0u);

    unsigned small = 0;
    const int padded = (k + SLICE - 1) / SLICE * SLICE;
    for (int first = threadIdx.x * PIECE; first < padded; first += SPLIT_THREADS * PIECE) {
        load_run<WIDTH>(values, row, first, k);
        small += store_split(pairs, blockIdx.x, m, first, values, most);
    }
    small = block_sum(small);
    if (threadIdx.x == 0) lines[blockIdx.x] = {most, small};
}

template <int COUNT>
__device__ __forceinline__ void load_column(float (&values)[COUNT], const float* b, int first,
                                            int column, int n, int k) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i)
        values[i] = first + i < k ? __ldg(row_of(b, first + i, n) + column) : 0;
}

// A thread for each slice of each column. `lines` start at zero.
__global__ void __launch_bounds__(SPLIT_THREADS)
measure_columns(Line* lines, const float* b, int n, int k) {
    const int column = blockIdx.x * SPLIT_THREADS + threadIdx.x;
    if (column >= n) return;
    float values[SLICE];
    load_column(values, b, blockIdx.y * SLICE, column, n, k);
    unsigned most = 0;
    for (const float value : values) most = max(most, magnitude(value));
    atomicMax(&lines[column].largest, most);
}

// From the last slice to the first, because the cache still holds what was measured last.
__global__ void __launch_bounds__(SPLIT_THREADS)
split_columns(__half* pairs, Line* lines, const float* b, int n, int k) {
    const int column = (blockIdx.x * SPLIT_THREADS + threadIdx.x) / PIECES;
    const int first = (gridDim.y - 1 - blockIdx.y) * SLICE + threadIdx.x % PIECES * PIECE;
    if (column >= n) return;
    float values[PIECE];
    load_column(values, b, first, column, n, k);
    if (const unsigned small = store_split(pairs, column, n, first, values, lines[column].largest))
        atomicAdd(&lines[column].small, small);
}
