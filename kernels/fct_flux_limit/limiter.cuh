#pragma once
#include "extremes.cuh"

__device__ __forceinline__ int layers_beside(int2 sides, const int* counts) {
    return max(counts[sides.x - 1], sides.y > 0 ? counts[sides.y - 1] : 0) - 1;
}

template <typename Real>
__device__ __forceinline__ Real limited(Real flux, Real plus_a, Real minus_a, Real plus_b,
                                        Real minus_b) {
    return flux * smaller(Real(1), flux >= 0 ? smaller(plus_a, minus_b) : smaller(minus_a, plus_b));
}
