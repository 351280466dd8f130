// Prefix sums over a warp and a block. Every thread of the group must make the call. Blocks are
// whole warps in one dimension.
#pragma once

#include "reduce.cuh"

template <typename T>
__device__ __forceinline__ T warp_inclusive_sum(T value) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T earlier = __shfl_up_sync(ALL_LANES, value, distance);
        if (threadIdx.x % WARP >= distance) value += earlier;
    }
    return value;
}

template <typename T>
__device__ __forceinline__ T block_inclusive_sum(T value) {
    __shared__ T of_warp[WARP];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    value = warp_inclusive_sum(value);
    __syncthreads();  // an earlier call may still be reading
    if (lane == WARP - 1) of_warp[warp] = value;
    __syncthreads();
    return value + warp_sum(lane < warp ? of_warp[lane] : T(0));
}
