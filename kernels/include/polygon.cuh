// What the kernels that classify points share.
#pragma once

constexpr int NO_POLYGON = -1;  // for every point, if a vertex is not finite

// The whole block calls this.
__device__ __forceinline__ bool are_finite(const float2* vertices, int count) {
    bool finite = true;
    for (int j = threadIdx.x; j < count; j += blockDim.x)
        finite &= isfinite(vertices[j].x) && isfinite(vertices[j].y);
    return __syncthreads_and(finite);
}
