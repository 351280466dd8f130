#include "station.cuh"

__device__ float2 sum_phasors(const Elements& elements, float3 wave) {
    const float4* const staged = SHARED_POSITIONS ? elements.staged() : nullptr;
    float2 sum = {};
    for (int j = 0; j < elements.count; ++j) {
        float sine, cosine;
        sincospif(2 * phase_at(SHARED_POSITIONS ? staged[j] : elements[j], wave), &sine, &cosine);
        sum.x += cosine;
        sum.y += sine;
    }
    return sum;
}
