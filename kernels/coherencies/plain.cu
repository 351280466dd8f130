#include "reduce.cuh"
#include "sky.cuh"

__global__ void predict(float4* visibilities, const float* baselines, const int2* pairs,
                        const float* frequencies, const float* bandwidth, const float* beam,
                        const float* source_values, int n_rows, int n_times, int n_sources,
                        int n_channels, int n_stations) {
    const int row = (blockIdx.x * blockDim.x + threadIdx.x) / TEAM, member = threadIdx.x % TEAM;
    const long long channel = blockIdx.y;
    const Baseline baseline(min(row, n_rows - 1), baselines, pairs, n_rows, n_times);
    const Sources sources{source_values, n_sources};
    const float frequency = frequencies[channel];

    float2 sum = {};
    for (long long k = member; k < n_sources; k += TEAM) {
        const float delay = baseline.delay(sources.direction(k));
        const float h = delay * *bandwidth / 2;
        const float* const gains =
            beam + ((k + baseline.time * n_sources) * n_channels + channel) * n_stations;
        const float amplitude = sources.intensity(k, frequency, n_channels) *
                                (h == 0 ? 1 : fabsf(sinf(h) / h)) * gains[baseline.stations.x] *
                                gains[baseline.stations.y];
        float sine, cosine;
        sincosf(delay * frequency, &sine, &cosine);
        sum.x += amplitude * cosine;
        sum.y += amplitude * sine;
    }
    sum = make_float2(warp_sum<TEAM>(sum.x), warp_sum<TEAM>(sum.y));
    if (member == 0 && row < n_rows) store_visibility(visibilities, channel * n_rows + row, sum);
}
