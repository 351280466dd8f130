#include "station.cuh"

constexpr int GROUP = 8;  // elements, of which BY_POLYNOMIAL bypass the special function unit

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

__device__ float2 sum_phasors(const Elements& elements, float3 wave) {
    constexpr float TURN = 6.283185307179586f;
    const float4* const positions = elements.staged();
    const float3 radians = make_float3(TURN * wave.x, TURN * wave.y, TURN * wave.z);
    float2 sum = {};
    int j = 0;
#pragma unroll 2
    for (; j + GROUP <= elements.count; j += GROUP) {
#pragma unroll
        for (int k = 0; k < GROUP; ++k) {
            if (k < BY_POLYNOMIAL) add_by_polynomial(sum, phase_at(positions[j + k], wave));
            else add_by_hardware(sum, phase_at(positions[j + k], radians));
        }
    }
    for (; j < elements.count; ++j) add_by_hardware(sum, phase_at(positions[j], radians));
    return sum;
}
