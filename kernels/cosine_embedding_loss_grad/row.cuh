// The gradients of a pair of rows are two combinations of those rows.
#pragma once
#include "loss/gradient_store.cuh"
#include "reduce.cuh"

// The sums of a b, a a and b b over this thread's vectors, which divide the row.
template <int WIDTH>
__device__ __forceinline__ float3 row_sums(const float* a, const float* b, long long length,
                                           long long first, long long step) {
    float3 sums = {};
#pragma unroll 2
    for (long long i = first * WIDTH; i < length; i += step * WIDTH) {
        const auto x = load_vector<WIDTH>(a + i), y = load_vector<WIDTH>(b + i);
#pragma unroll
        for (int lane = 0; lane < WIDTH; ++lane) {
            sums.x += x[lane] * y[lane];
            sums.y += x[lane] * x[lane];
            sums.z += y[lane] * y[lane];
        }
    }
    return sums;
}

// TEAM is a warp or less, or 0 for the whole block.
template <int TEAM>
__device__ __forceinline__ float3 over_team(float3 sums) {
    if constexpr (TEAM == 0) return {block_sum(sums.x), block_sum(sums.y), block_sum(sums.z)};
    else return {warp_sum<TEAM>(sums.x), warp_sum<TEAM>(sums.y), warp_sum<TEAM>(sums.z)};
}

struct RowSlopes {
    float other, own_a, own_b;

    __device__ RowSlopes(float3 sums, float label, float margin, float weight) {
        constexpr float EPSILON = 1e-12f;
        const float aa = sums.y + EPSILON, bb = sums.z + EPSILON, norms = sqrtf(aa) * sqrtf(bb);
        const float cosine = sums.x / norms;
        weight *= label > 0 ? -1 : cosine >= margin;
        other = weight / norms;
        own_a = weight * cosine / aa;
        own_b = weight * cosine / bb;
    }

    __device__ float2 operator()(float a, float b) const {
        return {other * b - own_a * a, other * a - own_b * b};
    }
};
