// The first launch finds the exponents, by one of two kernels, and the second scales.
#include "element.cuh"
#include "over_columns.cuh"

// NaN and infinity are passed over, so that they spoil only the results that depend on them.
__device__ __forceinline__ Vector<int, ACCESS> exponents_at(const float* x, int shift) {
    const auto values = load_vector<ACCESS>(x);
    Vector<int, ACCESS> exponents;
#pragma unroll
    for (int i = 0; i < ACCESS; ++i)
        exponents[i] = values[i] != 0 && isfinite(values[i]) ? ilogbf(values[i]) + shift : LOWEST;
    return exponents;
}

__global__ void __launch_bounds__(COLUMN_THREADS)
of_channels(int* exponents, const float* x, const int* shifts, long long positions, long long rows,
            long long channels, int* partials, unsigned* arrivals) {
    const auto load = [&](long long row, long long channel) {
        return exponents_at(x + row * channels + channel, shifts ? shifts[row / positions] : 0);
    };
    over_columns(exponents, rows, channels, LOWEST, Max{}, load, partials, arrivals);
}

// The blocks along y share a sample.
__global__ void of_samples(int* exponents, const float* x, long long length, int* partials,
                           unsigned* arrivals) {
    const long long sample = blockIdx.x, stride = ACCESS * gridDim.y * blockDim.x;
    int largest = LOWEST;
#pragma unroll(LOADS)
    for (long long at = ACCESS * (blockIdx.y * blockDim.x + threadIdx.x); at < length; at += stride)
        for (const int each : exponents_at(x + sample * length + at, 0).values) largest = max(largest, each);
    largest = block_reduce(largest, Max{}, LOWEST);
    if (gridDim.y > 1) {
        partials += sample * gridDim.y;
        if (threadIdx.x == 0) partials[blockIdx.y] = largest;
        if (!last_to_arrive(arrivals + sample, gridDim.y)) return;
        largest = threadIdx.x < gridDim.y ? __ldcg(partials + threadIdx.x) : LOWEST;
        largest = block_reduce(largest, Max{}, LOWEST);
    }
    if (threadIdx.x == 0) exponents[sample] = largest;
}

// Backwards, since the end of x is still in L2.
__global__ void scale(half* halves, const float* x, const int* exponents, const int* shifts,
                      bool per_sample, long long size, long long length, long long channels) {
    const long long at = size - ACCESS * (global_thread() + 1);
    if (at < 0) return;
    const auto values = load_vector<ACCESS>(x + at);
    const long long sample = at / length;
    const int shift = TOP + (shifts ? shifts[sample] : 0);
    const int* own = exponents + (per_sample ? sample : at % channels);
    Vector<half, ACCESS> scaled;
#pragma unroll
    for (int i = 0; i < ACCESS; ++i) scaled[i] = ldexpf(values[i], shift - own[per_sample ? 0 : i]);
    store_vector(halves + at, scaled);
}
