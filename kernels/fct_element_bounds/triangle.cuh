#pragma once
#include "ocean_mesh.cuh"

template <typename Real>
__device__ constexpr Real largest_finite() {
    return sizeof(Real) == sizeof(float) ? 3.4028234663852886e38 : 1.7976931348623157e308;
}

// Without short cuts, so that all four numbers are loaded at once.
__device__ __forceinline__ bool is_triangle(const int (&corners)[3], int nodes, int count, int levels) {
    return is_one_of(nodes, corners[0]) & is_one_of(nodes, corners[1]) & is_one_of(nodes, corners[2]) &
           is_level_count(count, levels);
}
