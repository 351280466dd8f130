#include "element.cuh"
#include "vector.cuh"

constexpr long long FARTHEST = 512;  // any float that is shifted so far is zero or infinite

__global__ void unscale(float* y, const Element* x, const int* of_samples, const int* of_channels,
                        const float* bias, int shift, bool relu, long long size, long long length,
                        long long channels) {
    const long long at = ACCESS * global_thread();
    if (at >= size) return;
    const auto values = load_vector<ACCESS>(x + at);
    const long long channel = at % channels, of_sample = 1LL * of_samples[at / length] + shift;
    Vector<float, ACCESS> results;
#pragma unroll
    for (int i = 0; i < ACCESS; ++i) {
        const int exponent = min(max(of_sample + of_channels[channel + i], -FARTHEST), FARTHEST);
        const float value = ldexpf(values[i], exponent) + (bias ? bias[channel + i] : -0.0f);
        results[i] = relu && value < 0 ? 0 : value;
    }
    store_vector(y + at, results);
}
