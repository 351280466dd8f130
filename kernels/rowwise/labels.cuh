// The labels of the cross-entropy, and the sums over them.
#pragma once

#include "overlap.cuh"
#include "summaries.cuh"

__device__ __forceinline__ float not_a_number() { return __int_as_float(0x7fffffff); }

__device__ __forceinline__ bool names_a_column(long long label, long long length) {
    return 0 <= label && label < length;
}

// *result is the sum of `terms` over the rows, or else terms[0]; for the mean, it is divided by the
// number of rows that are not ignored. The grid has few blocks, and `partials` two entries for each.
__global__ void __launch_bounds__(1024)
over_labels(float* result, const float* terms, bool one_for_each_row, const long long* labels,
            long long rows, long long ignore_index, bool is_mean, double* partials,
            unsigned* arrivals) {
    allow_next_launch();
    unsigned counted = 0;
#pragma unroll 8
    for (long long row = global_thread(); row < rows; row += grid_threads())
        counted += labels[row] != ignore_index;
    double count = block_sum(counted), sum = 0;

    wait_for_previous_launch();
    if (one_for_each_row) {
        const auto term = [&](long long row) { return __ldcg(terms + row); };
        sum = block_sum(strided_sum<double>(global_thread(), rows, grid_threads(), term));
    }
    if (gridDim.x > 1) {
        if (threadIdx.x == 0) partials[blockIdx.x] = sum, partials[gridDim.x + blockIdx.x] = count;
        if (!last_to_arrive(arrivals, gridDim.x)) return;
        sum = block_sum_of(partials, gridDim.x), count = block_sum_of(partials + gridDim.x, gridDim.x);
    }
    if (threadIdx.x == 0) *result = (one_for_each_row ? sum : terms[0]) / (is_mean ? count : 1);
}
