// The gradients of a pair of rows are two combinations of those rows.
#pragma once
#include "loss/gradient_store.cuh"
#include "loss/row_sums.cuh"

// The sums over this thread's vectors, which divide the row.
template <int WIDTH>
__device__ __forceinline__ RowSums row_sums(const float* a, const float* b, long long length,
                                            long long first, long long step) {
    RowSums sums;
#pragma unroll 2
    for (long long i = first * WIDTH; i < length; i += step * WIDTH) {
        const auto x = load_vector<WIDTH>(a + i), y = load_vector<WIDTH>(b + i);
#pragma unroll
        for (int lane = 0; lane < WIDTH; ++lane) sums.add(x[lane], y[lane]);
    }
    return sums;
}

// TEAM is a warp or less, or 0 for the whole block.
template <int TEAM>
__device__ __forceinline__ RowSums over_team(RowSums sums) {
    if constexpr (TEAM == 0) return sums.over_block();
    else return sums.over_lanes<TEAM>();
}

struct RowSlopes {
    float other, own_a, own_b;

    __device__ RowSlopes(RowSums sums, float label, float margin, float weight) {
        const float aa = sums.aa + RowSums::EPSILON, bb = sums.bb + RowSums::EPSILON;
        const float norms = sqrtf(aa) * sqrtf(bb), cosine = sums.ab / norms;
        weight *= label == 1 ? -1 : label == -1 && cosine >= margin;
        other = weight / norms;
        own_a = weight * cosine / aa;
        own_b = weight * cosine / bb;
    }

    __device__ float2 operator()(float a, float b) const {
        return {other * b - own_a * a, other * a - own_b * b};
    }
};
