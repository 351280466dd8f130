// What both CUDA implementations share: a row's loss, and the launch that adds them up.
#pragma once

#include "../rowwise/labels.cuh"
#include "../rowwise/summaries.cuh"
#include "element.cuh"
#include "overlap.cuh"

// An ignored row's loss is -0, which no other can be. So the sum need not read the labels.
constexpr unsigned IGNORED = 0x80000000u;

// The logit that a row's label names. A label outside the row spoils the loss.
__device__ __forceinline__ float target_of(const Element* row, long long label, long long length) {
    return names_a_column(label, length) ? float(row[label]) : not_a_number();
}

__device__ __forceinline__ void store_row(float* loss, float* lse, Exponentials row, float target,
                                          bool is_ignored) {
    const float rest = logf(row.sum);
    *lse = row.largest + rest;
    const float own = row.largest - target + rest;  // huge logits cancel first
    *loss = is_ignored ? __uint_as_float(IGNORED) : own;
}

// The sum or mean over the rows. `partials` has two entries for each of the few blocks.
__global__ void __launch_bounds__(SUM_THREADS)
sum_rows(float* loss, const float* losses, long long rows, bool is_mean, double* partials,
         unsigned* arrivals) {
    constexpr int BATCH = 16;  // added as floats: widening each would take longer than loading it
    double sum = 0;
    unsigned counted = 0;
    wait_for_previous_launch();
    for (long long first = global_thread(); first < rows; first += BATCH * grid_threads()) {
        float terms[BATCH], mean = 0;  // their sum might overflow
#pragma unroll
        for (int i = 0; i < BATCH; ++i) {
            const long long row = first + i * grid_threads();
            terms[i] = row < rows ? __ldcg(losses + row) : __uint_as_float(IGNORED);
        }
#pragma unroll
        for (const float term : terms) {
            mean += term / BATCH;
            counted += __float_as_uint(term) != IGNORED;
        }
        sum += BATCH * double(mean);
    }
    sum = block_sums_once<SUM_THREADS>({sum, double(counted)});
    double count = __shfl_sync(ALL_LANES, sum, 1);
    if (gridDim.x > 1) {
        if (threadIdx.x == 0) partials[blockIdx.x] = sum, partials[gridDim.x + blockIdx.x] = count;
        if (!last_to_arrive(arrivals, gridDim.x)) return;
        sum = block_sum_of(partials, gridDim.x), count = block_sum_of(partials + gridDim.x, gridDim.x);
    }
    if (threadIdx.x == 0) *loss = is_mean ? sum / count : sum;
}
