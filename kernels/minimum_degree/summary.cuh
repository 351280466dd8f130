#pragma once
#include "reduce.cuh"

constexpr int THRESHOLD = 3;
constexpr int REMOVED = -1;

// The whole block calls this; threads without a hit pass 0.
__device__ __forceinline__ void summarise(int* counts, int* minima, int degree) {
    constexpr int UNREACHED = 0x7fffffff;
    const int count = __syncthreads_count(degree >= THRESHOLD);
    const int least = block_reduce(degree >= THRESHOLD ? degree : UNREACHED, Min{}, UNREACHED);
    if (threadIdx.x != 0) return;
    counts[blockIdx.x] = count;
    minima[blockIdx.x] = count > 0 ? least : 0;
}
