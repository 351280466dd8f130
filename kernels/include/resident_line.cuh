// A thread's share of a line of an image, for subtracting means with one read of the image.
#pragma once
#include "reduce.cuh"
#include "vector.cuh"

// `count` vectors, `stride` elements apart. The first KEPT stay in registers between the two
// calls; any others are read again.
template <int WIDTH, int KEPT>
struct ResidentLine {
    using Values = Vector<float, WIDTH>;
    float* first;
    long long stride;
    int count;
    Values kept[KEPT];

    __device__ Values& at(int k) const { return *reinterpret_cast<Values*>(first + k * stride); }

    __device__ __forceinline__ Values load_and_sum() {
        Values sums = {};
#pragma unroll
        for (int k = 0; k < KEPT; ++k) {
            kept[k] = {};
            if (k < count) kept[k] = at(k);
        }
#pragma unroll
        for (int k = 0; k < KEPT; ++k) sums = plus(sums, kept[k]);
#pragma unroll 1
        for (int k = KEPT; k < count; ++k) sums = plus(sums, at(k));
        return sums;
    }

    __device__ __forceinline__ void add_and_store(const Values& shifts) {
#pragma unroll
        for (int k = 0; k < KEPT; ++k)
            if (k < count) at(k) = plus(kept[k], shifts);
#pragma unroll 1
        for (int k = KEPT; k < count; ++k) at(k) = plus(at(k), shifts);
    }

    static __device__ __forceinline__ Values plus(Values a, Values b) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; ++lane) a[lane] += b[lane];
        return a;
    }
};

// How many of the positions start, start + step, ... lie below `length`, where start < step.
__device__ __forceinline__ int positions_below(int length, int start, int step) {
    return (length - start + step - 1) / step;
}

// Sums over the threads whose indices are equal modulo PERIOD, a power of two up to a warp.
// A kernel may call this once.
template <int THREADS, int PERIOD, int WIDTH>
__device__ __forceinline__ Vector<float, WIDTH> periodic_sums(Vector<float, WIDTH> sums) {
    constexpr int WARPS = THREADS / WARP;
    __shared__ float of_warp[WIDTH][WARPS * PERIOD];
    const auto over_warp = [](float sum) {
#pragma unroll
        for (int distance = WARP / 2; distance >= PERIOD; distance /= 2)
            sum += __shfl_xor_sync(ALL_LANES, sum, distance);
        return sum;
    };
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
        const float sum = over_warp(sums[k]);
        if (lane < PERIOD) of_warp[k][threadIdx.x / WARP * PERIOD + lane] = sum;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
        float sum = 0;
        for (int i = lane; i < WARPS * PERIOD; i += WARP) sum += of_warp[k][i];
        sums[k] = over_warp(sum);
    }
    return sums;
}
