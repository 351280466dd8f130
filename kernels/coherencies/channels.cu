#include "sky.cuh"

constexpr int THREADS = ROWS * SPLIT;
constexpr int IN_FLIGHT = 10;  // terms whose gains a thread loads together
constexpr int BATCH = 256;  // sources in shared memory

// |sin(h) / h|. The hardware's sine has an absolute error, so small angles take the series.
__device__ __forceinline__ float smearing(float h) {
    return fabsf(h) < 0.1f ? 1 - h * h * (1.0f / 6) : fabsf(__fdividef(__sinf(h), h));
}

// SPLIT threads share the sources of each row, for TOGETHER channels. With the beam's strides
// known, its loads need no address arithmetic.
template <int TOGETHER, int N_CHANNELS, int N_STATIONS>
__global__ void __launch_bounds__(THREADS)
predict(float4* __restrict__ visibilities, const float* __restrict__ baselines,
        const int2* __restrict__ pairs, const float* __restrict__ frequencies,
        const float* __restrict__ bandwidth, const float* __restrict__ beam,
        const float* __restrict__ source_values, int n_rows, int n_times, int n_sources) {
    __shared__ float4 directions[BATCH];
    __shared__ float intensities[BATCH][TOGETHER];
    __shared__ float2 partials[SPLIT][ROWS];
    const int row = blockIdx.x * ROWS + threadIdx.x;
    // The last group of channels overlaps the one before it rather than being short.
    const int first_channel = min(static_cast<int>(blockIdx.y) * TOGETHER, N_CHANNELS - TOGETHER);
    const Baseline baseline(min(row, n_rows - 1), baselines, pairs, n_rows, n_times);
    const Sources sources{source_values, n_sources};
    const float half_bandwidth = *bandwidth / 2;
    constexpr int SOURCE_STRIDE = N_CHANNELS * N_STATIONS;
    float frequency[TOGETHER];
#pragma unroll
    for (int c = 0; c < TOGETHER; ++c) frequency[c] = frequencies[first_channel + c];

    float2 acc[TOGETHER] = {};
    for (long long first = 0; first < n_sources; first += BATCH) {
        const int count = min(n_sources - static_cast<int>(first), BATCH);
        __syncthreads();
        for (int k = threadIdx.y * ROWS + threadIdx.x; k < count; k += THREADS) {
            directions[k] = sources.direction(first + k);
#pragma unroll
            for (int c = 0; c < TOGETHER; ++c)
                intensities[k][c] = sources.intensity(first + k, frequency[c], N_CHANNELS);
        }
        __syncthreads();

        const float* const gains = beam + first_channel * N_STATIONS +
                                   (first + threadIdx.y + baseline.time * n_sources) * SOURCE_STRIDE;
        const float *of_p = gains + baseline.stations.x, *of_q = gains + baseline.stations.y;
#pragma unroll((IN_FLIGHT + TOGETHER - 1) / TOGETHER)
        for (int k = threadIdx.y; k < count; k += SPLIT) {
            const float delay = baseline.delay(directions[k]);
            const float smeared = smearing(delay * half_bandwidth);
#pragma unroll
            for (int c = 0; c < TOGETHER; ++c) {
                const int at = c * N_STATIONS;
                const float amplitude = smeared * intensities[k][c] * of_p[at] * of_q[at];
                acc[c].x += amplitude * __cosf(delay * frequency[c]);
                acc[c].y += amplitude * __sinf(delay * frequency[c]);
            }
            of_p += SPLIT * SOURCE_STRIDE;
            of_q += SPLIT * SOURCE_STRIDE;
        }
    }

#pragma unroll
    for (int c = 0; c < TOGETHER; ++c) {
        __syncthreads();
        partials[threadIdx.y][threadIdx.x] = acc[c];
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
