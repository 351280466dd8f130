// Columns of LEVELS levels of type REAL, visited in runs of RUN levels. The grid has a row of
// blocks for each SLICE levels, so that it is done with the shallow ones before it goes deeper.
#pragma once
#include "extremes.cuh"
#include "ocean_mesh.cuh"
#include "vector.cuh"

using Run = Vector<REAL, RUN>;
constexpr unsigned RUNS = SLICE / RUN;

// Memory is written in sectors of 32 bytes, and part of one costs several times more than the
// whole. So the entries that share a sector with a changed one are read and written back.
constexpr int SECTOR = 32 / sizeof(REAL);

constexpr int LEAD = 8192;  // columns

struct Place {
    int column, level;

    static __device__ Place of_thread() {
        const unsigned run = blockIdx.x * blockDim.x + threadIdx.x;
        return {int(run / RUNS), int(blockIdx.y * SLICE + run % RUNS * RUN)};
    }

    __device__ bool exists(int columns) const {
        return column < columns && (LEVELS % SLICE == 0 || level < LEVELS);
    }
    __device__ unsigned index() const { return column * LEVELS + level; }
    __device__ bool sector_holds_any_of(int layers) const { return (level & -SECTOR) < layers; }

    // For a field with this many values at each level.
    template <int VALUES = 1>
    __device__ void fill_with_nan(REAL* field) const {
        for (int i = 0; i < VALUES * RUN; ++i) field[VALUES * index() + i] = nanf("");
    }

    // Of an array with so many values for each column. Later blocks then find theirs in the cache.
    template <typename T>
    __device__ void prefetch(const T* mesh, int columns, long long values = 1) const {
        if (threadIdx.x == 0 && column < columns - LEAD)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(mesh + values * (column + LEAD)));
    }

    // The same levels of another column, given by its 1-based number.
    __device__ Run gather(const REAL* field, int number) const {
        return load_vector<RUN>(field + static_cast<long long>(number - 1) * LEVELS + level);
    }
};
