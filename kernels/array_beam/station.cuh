// The kernel around a sum over elements. A row of blocks serves one station, and a thread one
// time, source and channel.
#pragma once
#include "reduce.cuh"
#include "vector.cuh"

constexpr int MOST_ELEMENTS = 512;

struct Elements {
    const float *x, *y, *z;
    int count;

    __device__ float4 operator[](int j) const { return make_float4(x[j], y[j], z[j], 0); }

    // The whole block calls this, once.
    __device__ const float4* staged() const {
        __shared__ float4 positions[MOST_ELEMENTS];
        for (int j = threadIdx.x; j < count; j += blockDim.x) positions[j] = (*this)[j];
        __syncthreads();
        return positions;
    }
};

__device__ __forceinline__ float phase_at(float4 position, float3 wave) {
    return wave.x * position.x + wave.y * position.y + wave.z * position.z;
}

// The sum of exp(2πi wave·position), which each implementation defines. The whole block calls it.
__device__ float2 sum_phasors(const Elements& elements, float3 wave);

// In turns a metre. Places are (longitude, latitude) and (right ascension, declination).
__device__ float3 wave_vector(double degrees, float2 station, float2 source, float frequency) {
    constexpr double PI = 3.141592653589793;
    const double half_turns = degrees / 180 + (double(station.x) - source.x) / PI;
    float sin_hour, cos_hour, sin_latitude, cos_latitude, sin_declination, cos_declination;
    sincospif(half_turns - 2 * rint(half_turns / 2), &sin_hour, &cos_hour);
    sincosf(station.y, &sin_latitude, &cos_latitude);
    sincosf(source.y, &sin_declination, &cos_declination);
    const float meridian = cos_declination * cos_hour, scale = frequency * (1 / 299792458.0);
    return make_float3(scale * (cos_latitude * sin_declination - sin_latitude * meridian),
                       scale * cos_declination * sin_hour,
                       scale * (sin_latitude * sin_declination + cos_latitude * meridian));
}

__global__ void __launch_bounds__(BLOCK)
array_beam(float* beam, const double* sidereal_degrees, const float2* sources,
           const float* frequencies, const float* pointing, const float2* stations,
           const int* counts, const float* positions, int n_times, int n_sources, int n_channels,
           int n_positions) {
    const int station = blockIdx.y;
    int earlier = 0;
    for (int other = threadIdx.x; other < station; other += BLOCK) earlier += counts[other];
    const float* const x = positions + block_sum(earlier);
    const Elements elements{x, x + n_positions, x + 2 * n_positions, counts[station]};

    // Spare threads repeat the last task, because they take part in the barriers.
    const int tasks = n_times * n_sources * n_channels;
    const int task = min(static_cast<int>(global_thread()), tasks - 1);
    const double degrees = sidereal_degrees[task / (n_sources * n_channels)];
    const float3 source = wave_vector(degrees, stations[station], sources[task / n_channels % n_sources],
                                      frequencies[task % n_channels]);
    const float3 centre =
        wave_vector(degrees, stations[station], make_float2(pointing[0], pointing[1]), pointing[2]);

    const float2 sum = sum_phasors(
        elements, make_float3(source.x - centre.x, source.y - centre.y, source.z - centre.z));
    if (global_thread() < tasks)
        beam[global_thread() * gridDim.y + station] = hypotf(sum.x, sum.y) / elements.count;
}
