#pragma once
#include "extremes.cuh"
#include "ocean_mesh.cuh"

constexpr int NO_EDGE = -1;

// The layers of an edge, if the mesh can hold it. Its numbers are tested without short cuts, so
// that they are loaded at once.
__device__ __forceinline__ int layers_beside(int2 ends, int2 sides, const int* counts, int nodes,
                                             int elements, int levels) {
    const auto is_side = [&](int side) { return (side == 0) | is_one_of(elements, side); };
    if (!(is_one_of(nodes, ends.x) & is_one_of(nodes, ends.y) & is_side(sides.x) & is_side(sides.y)))
        return NO_EDGE;
    const int count = max(sides.x ? counts[sides.x - 1] : 0, sides.y ? counts[sides.y - 1] : 0);
    return is_level_count(count, levels) ? layers_of(count) : NO_EDGE;
}

template <typename Real>
__device__ __forceinline__ Real limited(Real flux, Real plus_a, Real minus_a, Real plus_b,
                                        Real minus_b) {
    return flux * smaller(Real(1), flux >= 0 ? smaller(plus_a, minus_b) : smaller(minus_a, plus_b));
}
