#include "sky.cuh"

constexpr int THREADS = ROWS * SPLIT;
constexpr int BATCH = 256;  // sources in shared memory

// |sin(h) / h|. The hardware's sine has an absolute error, so small angles take the series.
__device__ __forceinline__ float smearing(float h) {
    return fabsf(h) < 0.1f ? 1 - h * h * (1.0f / 6) : fabsf(__fdividef(__sinf(h), h));
}

// SPLIT threads share the sources of each row, for TOGETHER channels.
template <int TOGETHER>
__global__ void __launch_bounds__(THREADS)
predict(float4* __restrict__ visibilities, const float* __restrict__ baselines,
        const int2* __restrict__ pairs, const float* __restrict__ frequencies,
        const float* __restrict__ bandwidth, const float* __restrict__ beam,
        const float* __restrict__ source_values, int n_rows, int n_times, int n_sources,
        int n_channels, int n_stations) {
    __shared__ float4 directions[BATCH];
    __shared__ float intensities[BATCH][TOGETHER];
    __shared__ float2 partials[SPLIT][ROWS];
    const int row = blockIdx.x * ROWS + threadIdx.x;
    // The last group of channels overlaps the one before it rather than being short.
    const int first_channel = min(static_cast<int>(blockIdx.y) * TOGETHER, n_channels - TOGETHER);
    const Baseline baseline(min(row, n_rows - 1), baselines, pairs, n_rows, n_times);
    const Sources sources{source_values, n_sources};
    const float half_bandwidth = *bandwidth / 2;
    const int source_stride = n_channels * n_stations;
    float frequency[TOGETHER];
#pragma unroll
    for (int c = 0; c < TOGETHER; ++c) frequency[c] = frequencies[first_channel + c];

    float2 sums[TOGETHER] = {};
    for (long long first = 0; first < n_sources; first += BATCH) {
        const int count = min(n_sources - static_cast<int>(first), BATCH);
        __syncthreads();
        for (int k = threadIdx.y * ROWS + threadIdx.x; k < count; k += THREADS) {
            directions[k] = sources.direction(first + k);
#pragma unroll
            for (int c = 0; c < TOGETHER; ++c)
                intensities[k][c] = sources.intensity(first + k, frequency[c], n_channels);
        }
        __syncthreads();

        const float* const gains =
            beam + (first + baseline.time * n_sources) * source_stride + first_channel * n_stations;
        const float *const of_p = gains + baseline.stations.x, *const of_q = gains + baseline.stations.y;
#pragma unroll(TOGETHER < 4 ? 4 : 2)
        for (int k = threadIdx.y; k < count; k += SPLIT) {
            const float delay = baseline.delay(directions[k]);
            const float smeared = smearing(delay * half_bandwidth);
#pragma unroll
            for (int c = 0; c < TOGETHER; ++c) {
                const int at = k * source_stride + c * n_stations;
                const float amplitude = smeared * intensities[k][c] * of_p[at] * of_q[at];
                sums[c].x += amplitude * __cosf(delay * frequency[c]);
                sums[c].y += amplitude * __sinf(delay * frequency[c]);
            }
        }
    }

#pragma unroll
    for (int c = 0; c < TOGETHER; ++c) {
        __syncthreads();
        partials[threadIdx.y][threadIdx.x] = sums[c];
        __syncthreads();
        const long long channel = first_channel + c;
        if (threadIdx.y != 0 || row >= n_rows || channel < blockIdx.y * TOGETHER) continue;
        float2 sum = {};
#pragma unroll
        for (int part = 0; part < SPLIT; ++part) {
            sum.x += partials[part][threadIdx.x].x;
            sum.y += partials[part][threadIdx.x].y;
        }
        store_visibility(visibilities, channel * n_rows + row, sum);
    }
}
