// Columns of levels under an ocean mesh, with the level index fastest.
#pragma once
#include "extremes.cuh"
#include "ocean_mesh.cuh"
#include "vector.cuh"

// A block visits the levels from `first` to before `end`, each thread PER_THREAD at a time.
template <int PER_THREAD, typename Index, typename Visit>
__device__ __forceinline__ void for_each_level(Index first, Index end, Visit visit) {
    for (Index base = first + threadIdx.x; base < end; base += blockDim.x * PER_THREAD) {
#pragma unroll
        for (int item = 0; item < PER_THREAD; ++item) {
            const Index level = base + item * blockDim.x;
            if (level < end) visit(level);
        }
    }
}

template <typename Real>
__device__ __forceinline__ void fill_with_nan(Real* column, int count) {
    for_each_level<1>(0, count, [&](int entry) { column[entry] = nanf(""); });
}
