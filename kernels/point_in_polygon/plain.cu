#include "polygon.cuh"
#include "vector.cuh"

constexpr int UNROLLED = UNROLL;  // a pragma expands no macros

// All lanes read the same edge, which is what constant memory is fast for.
__constant__ float2 corners[MOST_VERTICES];
__constant__ float slopes[MOST_VERTICES];

// Four ways to ask whether exactly one end of an edge lies above y. The last two also pass a
// horizontal edge at y, whose crossing is then NaN and so never counts.
__device__ __forceinline__ bool straddles(float y, float yj, float yk) {
    switch (Y_TEST) {
    case 0: return (yj > y) != (yk > y);
    case 1: return (yj <= y && y < yk) || (yk <= y && y < yj);
    case 2: return y == fminf(yj, yk) || (y - yj) * (y - yk) < 0;
    default: return (y - yj) * (y - yk) < 0 || y == fminf(yj, yk);
    }
}

__device__ __forceinline__ float slope(float2 j, float2 k) { return (k.x - j.x) / (k.y - j.y); }

__global__ void find_slopes(float* found, const float2* vertices, int count) {
    const int j = global_thread();
    if (j < count) found[j] = slope(vertices[j], vertices[(j + count - 1) % count]);
}

__global__ void __launch_bounds__(BLOCK)
classify(int* inside, const float2* points, long long n, int count) {
    const long long first = 1ll * blockIdx.x * BLOCK * TILE + threadIdx.x;
    float2 own[TILE];
    int crossings[TILE] = {};
#pragma unroll
    for (int t = 0; t < TILE; ++t) own[t] = points[min(first + t * BLOCK, n - 1)];

    const bool is_polygon = are_finite(corners, count);
    float2 previous = corners[count - 1];
#pragma unroll(UNROLLED)
    for (int j = 0; j < count; ++j) {
        const float2 corner = corners[j];
#pragma unroll
        for (int t = 0; t < TILE; ++t) {
            if (!straddles(own[t].y, corner.y, previous.y)) continue;
            const float m = SLOPES ? slopes[j] : slope(corner, previous);
            if (own[t].x < corner.x + m * (own[t].y - corner.y))
                crossings[t] = TOGGLE ? !crossings[t] : crossings[t] + 1;
        }
        previous = corner;
    }
#pragma unroll
    for (int t = 0; t < TILE; ++t)
        if (first + t * BLOCK < n) inside[first + t * BLOCK] = is_polygon ? crossings[t] & 1 : NO_POLYGON;
}
