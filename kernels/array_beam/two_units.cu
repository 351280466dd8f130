#include "station.cuh"

__device__ __forceinline__ void add_by_hardware(float2& sum, float radians) {
    sum.x += __cosf(radians);
    sum.y += __sinf(radians);
}

// Least-squares fits over one turn: the sine is right to 6e-6 and the cosine to 8e-7.
__device__ __forceinline__ void add_by_polynomial(float2& sum, float turns) {
    constexpr float ROUNDS = 12582912;  // 1.5 * 2^23; rintf would use the busy unit
    const float r = turns - __fadd_rn(__fadd_rn(turns, ROUNDS), -ROUNDS), s = r * r;
    sum.x += 0.99999921f +
             s * (-19.73898f + s * (64.928654f + s * (-85.271578f + s * (58.790267f - s * 21.070705f))));
    sum.y += r * (6.283054f + s * (-41.331119f + s * (81.365437f + s * (-74.470602f + s * 32.768152f))));
}

// A team of threads pools its waves and shares out the elements, so that a position read from
// shared memory serves TEAM terms. BY_POLYNOMIAL of the waves bypass the special function unit.
__device__ float2 sum_phasors(const Elements& elements, float3 wave) {
    constexpr float TURN = 6.283185307179586f;
    const float4* const positions = elements.staged();
    const int member = threadIdx.x % TEAM;
    float3 waves[TEAM];
#pragma unroll
    for (int k = 0; k < TEAM; ++k) {
        const auto pooled = [&](float own) {
            return (k < BY_POLYNOMIAL ? 1 : TURN) * __shfl_sync(ALL_LANES, own, k, TEAM);
        };
        waves[k] = make_float3(pooled(wave.x), pooled(wave.y), pooled(wave.z));
    }

    float2 acc[TEAM] = {};
#pragma unroll(16 / TEAM)
    for (int j = member; j < elements.count; j += TEAM) {
        const float4 position = positions[j];
#pragma unroll
        for (int k = 0; k < TEAM; ++k) {
            if (k < BY_POLYNOMIAL) add_by_polynomial(acc[k], phase_at(position, waves[k]));
            else add_by_hardware(acc[k], phase_at(position, waves[k]));
        }
    }

    float2 own = {};
#pragma unroll
    for (int k = 0; k < TEAM; ++k) {
        const float2 total = make_float2(warp_sum<TEAM>(acc[k].x), warp_sum<TEAM>(acc[k].y));
        if (k == member) own = total;
    }
    return own;
}
