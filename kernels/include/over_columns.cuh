// Reduces each column of a matrix in one launch, always in the same order. families/columns.py plans it.
//
// ACCESS  neighbouring columns that a thread takes
// LOADS   rows that it has in flight
// ACROSS  threads side by side. Block x of the grid has that strip, and the blocks along y share its rows
#pragma once

#include "reduce.cuh"
#include "vector.cuh"

constexpr int DOWN = COLUMN_THREADS / ACROSS, STRIP = ACROSS * ACCESS;
static_assert(STRIP <= COLUMN_THREADS);

// `load(row)` gives ACCESS values. Thread i < STRIP gets the result of column i.
template <int BATCH, typename T, typename Combine, typename Load>
__device__ __forceinline__ T over_strip(long long first, long long rows, long long stride, bool is_inside,
                                        T identity, Combine combine, Load load) {
    __shared__ T of_thread[DOWN][STRIP];
    T own[ACCESS];
#pragma unroll
    for (T& each : own) each = identity;
#pragma unroll 1
    for (long long top = first + threadIdx.x / ACROSS; is_inside && top < rows; top += BATCH * stride) {
        decltype(load(0)) loaded[BATCH];
#pragma unroll
        for (int turn = 0; turn < BATCH; ++turn) loaded[turn] = load(min(top + turn * stride, rows - 1));
#pragma unroll
        for (int turn = 0; turn < BATCH; ++turn) {
#pragma unroll
            for (int i = 0; i < ACCESS; ++i)
                if (top + turn * stride < rows) own[i] = combine(own[i], T(loaded[turn][i]));
        }
    }
    memcpy(&of_thread[threadIdx.x / ACROSS][threadIdx.x % ACROSS * ACCESS], own, sizeof(own));
    __syncthreads();
    T result = identity;
#pragma unroll 16
    for (int row = 0; row < DOWN; ++row) result = combine(result, of_thread[row][threadIdx.x % STRIP]);
    return result;
}

// `load(row, column)` gives ACCESS values.
// `partials` is [gridDim.x, gridDim.y, STRIP], and `arrivals` has a zero for each strip.
template <typename Result, typename T, typename Combine, typename Load>
__device__ __forceinline__ void over_columns(Result* results, long long rows, long long columns,
                                             T identity, Combine combine, Load load, T* partials,
                                             unsigned* arrivals) {
    const long long left = 1LL * blockIdx.x * STRIP, own = threadIdx.x % ACROSS * ACCESS;
    T result = over_strip<LOADS>(blockIdx.y * DOWN, rows, gridDim.y * DOWN, left + own < columns,
                                 identity, combine, [&](long long row) { return load(row, left + own); });
    if (gridDim.y > 1) {
        partials += left * gridDim.y;
        if (threadIdx.x < STRIP) partials[blockIdx.y * STRIP + threadIdx.x] = result;
        __syncthreads();
        if (!last_to_arrive(arrivals + blockIdx.x, gridDim.y)) return;
        result = over_strip<2>(0, gridDim.y, DOWN, true, identity, combine, [&](long long share) {
            Vector<T, ACCESS> values;
#pragma unroll
            for (int i = 0; i < ACCESS; ++i) values[i] = __ldcg(partials + share * STRIP + own + i);
            return values;
        });
    }
    if (threadIdx.x < STRIP && left + threadIdx.x < columns) results[left + threadIdx.x] = Result(result);
}
