#pragma once

template <typename Real>
__device__ constexpr Real largest_finite() {
    return sizeof(Real) == sizeof(float) ? 3.4028234663852886e38 : 1.7976931348623157e308;
}
