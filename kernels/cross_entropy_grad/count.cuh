// What both CUDA implementations share: the count of the labels that are not ignored.
#pragma once

#include "../rowwise/labels.cuh"
#include "../rowwise/summaries.cuh"
#include "overlap.cuh"
#include "read_ahead.cuh"

// Each block leaves its own count, since the next launch waits for this one to end. Meanwhile the
// first logits are on their way.
__global__ void __launch_bounds__(COUNT_THREADS)
count_labels(float* counts, const long long* t, long long rows, long long ignore_index,
             const void* x, ReadAhead ahead) {
    allow_next_launch();
    if (threadIdx.x == 0) ahead.fetch_share(x, blockIdx.x);
    const auto counts_row = [&](long long row) { return unsigned(t[row] != ignore_index); };
    const unsigned own = strided_sum<unsigned>(global_thread(), rows, grid_threads(), counts_row);
    const unsigned count = block_sums_once<COUNT_THREADS>({own});
    if (threadIdx.x == 0) counts[blockIdx.x] = count;
}

// The gradient of a row's loss. There is at most one count for each lane, and none for the sum.
// Whole warps call it.
__device__ __forceinline__ float row_gradient(float g, const float* counts, int counters) {
    const int lane = threadIdx.x % WARP;
    return counters ? g / warp_sum(lane < counters ? __ldca(counts + lane) : 0) : g;
}
