// A launch ahead of the product tests `ptr`, so that nothing is read or awaited by a false offset.
#pragma once
#include "overlap.cuh"
#include "reduce.cuh"
#include "vector.cuh"

// The grid has a block for each of the 128 bytes of `faults`.
__global__ void test_offsets(unsigned char* faults, const int* ptr, int rows, int nonzeros) {
    allow_next_launch();
    bool is_faulty = ptr[0] != 0 || ptr[rows] != nonzeros;
#pragma unroll 4
    for (long long row = global_thread(); row < rows; row += grid_threads())
        is_faulty |= ptr[row] > ptr[row + 1];
    is_faulty = __syncthreads_or(is_faulty);
    if (threadIdx.x == 0) faults[blockIdx.x] = is_faulty;
}

// All threads of the grid call this. If `ptr` is faulty, it has filled y with NaN.
__device__ __forceinline__ bool refuses_offsets(const unsigned char* faults, float* y, int rows) {
    wait_for_previous_launch();
    const unsigned own = __ldcg(reinterpret_cast<const unsigned*>(faults) + threadIdx.x % WARP);
    if (!__any_sync(ALL_LANES, own)) return false;
    for (long long row = global_thread(); row < rows; row += grid_threads()) y[row] = nanf("");
    return true;
}
