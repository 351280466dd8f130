// Columns of levels under an ocean mesh, with the level index fastest.
#pragma once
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

// Where a thread works when the threads of the grid take WIDTH consecutive levels each.
template <int WIDTH, int LEVELS>
struct Place {
    const unsigned index = (blockIdx.x * blockDim.x + threadIdx.x) * WIDTH;
    const int column = index / LEVELS;
    const int level = index % LEVELS;

    // The same levels of another column, given by its 1-based number.
    template <typename Real>
    __device__ Vector<Real, WIDTH> gather(const Real* field, int number) const {
        return load_vector<WIDTH>(field + static_cast<long long>(number - 1) * LEVELS + level);
    }
};

// Writes the first `count` values only.
template <typename Real, int WIDTH>
__device__ __forceinline__ void store_first(Real* address, const Vector<Real, WIDTH>& vector,
                                            int count) {
    if (count >= WIDTH) return store_vector(address, vector);
#pragma unroll
    for (int lane = 0; lane < WIDTH - 1; ++lane)
        if (lane < count) address[lane] = vector[lane];
}
