// Unlike max and min, these keep a NaN, as NumPy and PyTorch do.
#pragma once

template <typename Real>
__device__ __forceinline__ Real larger(Real a, Real b) {
    return a > b || a != a ? a : b;
}

template <typename Real>
__device__ __forceinline__ Real smaller(Real a, Real b) {
    return a < b || a != a ? a : b;
}
