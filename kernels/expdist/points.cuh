#pragma once

// NaN for a point outside the domain, which then reaches the sum.
__device__ __forceinline__ double checked_scale(double x, double y, double scale) {
    return scale > 0 && isfinite(scale) && isfinite(x) && isfinite(y) ? scale : nan("");
}
