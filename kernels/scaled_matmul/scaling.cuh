// Two passes that bring float32 operands of any magnitude into float16. Row y of the grid takes
// operand y, and each operand is multiplied by a power of two, which rounds nothing.
#pragma once

#include "../gemm/matrix.cuh"
#include "overlap.cuh"
#include "reduce.cuh"

constexpr int SCALING_THREADS = 512;
constexpr double LARGEST_HALF = 65504;
constexpr int SMALLEST_FLOAT_EXPONENT = -149;

// NaN and infinity are passed over, so that they spoil only the results that depend on them.
__global__ void __launch_bounds__(SCALING_THREADS)
find_largest(float* largest_of_block, const float* a, long long a_size, const float* b,
             long long b_size) {
    allow_next_launch();
    const float* values = blockIdx.y ? b : a;
    const long long size = blockIdx.y ? b_size : a_size;
    float largest = 0;
    for (long long i = global_thread() * PACK; i < size; i += grid_threads() * PACK) {
        float loaded[PACK];
        load_padded(loaded, values + i, 0, min(size - i, static_cast<long long>(PACK)));
#pragma unroll
        for (const float value : loaded) largest = fmaxf(largest, isinf(value) ? 0 : fabsf(value));
    }
    largest = block_reduce(largest, Max{}, 0.0f);
    if (threadIdx.x == 0) largest_of_block[blockIdx.y * gridDim.x + blockIdx.x] = largest;
}

// Of the largest power of two that keeps an operand within `headroom` of the range of float16.
__device__ __forceinline__ int scale_exponent(const float* largest_of_block, float headroom) {
    float largest = 0;
    for (int i = threadIdx.x % WARP; i < gridDim.x; i += WARP)
        largest = fmaxf(largest, largest_of_block[i]);
    largest = warp_reduce(largest, Max{});
    return largest > 0 ? ilogb(LARGEST_HALF * headroom / largest) : 0;
}

struct Rows {
    Divisor packs_of_row;
    int columns, packs;
};

// Also pads the rows, and leaves in `scale` what undoes both factors.
__global__ void __launch_bounds__(SCALING_THREADS)
scale_and_cast(half* a_half, const float* a, Rows a_rows, half* b_half, const float* b, Rows b_rows,
               float* scale, const float* largest_of_block, float headroom) {
    __shared__ int exponents[2];
    wait_for_previous_launch();
    allow_next_launch();
    if (const int operand = threadIdx.x / WARP; operand < 2) {
        const int exponent = scale_exponent(largest_of_block + operand * gridDim.x, headroom);
        if (threadIdx.x % WARP == 0) exponents[operand] = exponent;
    }
    __syncthreads();
    // Two tiny operands give up some range, or the scale would vanish before their product does.
    const int excess = min(max(exponents[0] + exponents[1] + SMALLEST_FLOAT_EXPONENT, 0), 48);
    const int yielded = (excess + 1) / 2, exponent = exponents[blockIdx.y] - yielded;
    if (global_thread() == 0 && blockIdx.y == 0)
        *scale = ldexp(1.0, 2 * yielded - exponents[0] - exponents[1]);
    // The factor itself may be too large for float32.
    const float first = ldexpf(1, exponent / 2), second = ldexpf(1, exponent - exponent / 2);

    const float* source = blockIdx.y ? b : a;
    half* target = blockIdx.y ? b_half : a_half;
    const Rows rows = blockIdx.y ? b_rows : a_rows;
    // Backwards, since the end of the operand is still in L2.
    for (long long i = rows.packs - 1 - global_thread(); i >= 0; i -= grid_threads()) {
        const auto [row, pack] = rows.packs_of_row.divide(i);
        float loaded[PACK];
        load_padded(loaded, source + static_cast<long long>(row) * rows.columns, pack * PACK,
                    rows.columns);
        Vector<half, PACK> cast;
#pragma unroll
        for (int j = 0; j < PACK; ++j) cast[j] = loaded[j] * first * second;
        store_vector(target + i * PACK, cast);
    }
}
