// For the plain kernels, in which a block takes a row and reads it once for each reduction.
#pragma once

#include "element.cuh"
#include "summaries.cuh"

// The sum of term(column), in double because a thread's share may be long.
template <typename Term>
__device__ __forceinline__ float row_sum(long long length, Term term) {
    double sum = 0;
    for (long long i = threadIdx.x; i < length; i += blockDim.x) sum += term(i);
    return block_sum(sum);
}

__device__ __forceinline__ Exponentials row_exponentials(const Element* row, long long length) {
    float largest = LOWEST;
    for (long long i = threadIdx.x; i < length; i += blockDim.x)
        largest = fmaxf(largest, float(row[i]));
    largest = block_reduce(largest, Max{}, LOWEST);
    return {largest, row_sum(length, [&](long long i) { return expf(float(row[i]) - largest); })};
}

template <typename Value>
__device__ __forceinline__ void fill_row(Element* row, long long length, Value value) {
    for (long long i = threadIdx.x; i < length; i += blockDim.x) row[i] = Element(value(i));
}
