// The three sums of a pair of rows that give their cosine, and with it their loss.
#pragma once
#include "reduce.cuh"

struct RowSums {
    static constexpr float EPSILON = 1e-12f;  // added to the squared norms
    float ab = 0, aa = 0, bb = 0;

    __device__ void add(float a, float b) {
        ab += a * b;
        aa += a * a;
        bb += b * b;
    }

    __device__ RowSums operator+(RowSums other) const {
        return {ab + other.ab, aa + other.aa, bb + other.bb};
    }

    template <int LANES>
    __device__ RowSums over_lanes() const {
        return {warp_sum<LANES>(ab), warp_sum<LANES>(aa), warp_sum<LANES>(bb)};
    }

    // With one pair of barriers, where three calls of `block_sum` would take three.
    __device__ RowSums over_block() const {
        __shared__ float4 of_warp[WARP];
        const int lane = threadIdx.x % WARP;
        const RowSums own = over_lanes<WARP>();
        __syncthreads();  // an earlier call may still be reading
        if (lane == 0) of_warp[threadIdx.x / WARP] = {own.ab, own.aa, own.bb};
        __syncthreads();
        const float4 sums = lane < blockDim.x / WARP ? of_warp[lane] : float4{};
        return RowSums{sums.x, sums.y, sums.z}.over_lanes<WARP>();
    }

    __device__ float loss(float label, float margin) const {
        // Two roots, because the product of the squared norms can overflow.
        const float cosine = ab / (sqrtf(aa + EPSILON) * sqrtf(bb + EPSILON));
        if (label != -1) return label == 1 ? 1 - cosine : 0;
        return cosine < margin ? 0 : cosine - margin;  // unlike fmaxf, this keeps a NaN
    }
};
