#include "vector.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BLOCK)
add(float* __restrict__ c, const float* __restrict__ a, const float* __restrict__ b, long long n) {
    constexpr int STRIDE = BLOCK * WIDTH;
    constexpr int TILE = STRIDE * LOADS;
    const long long tile = static_cast<long long>(blockIdx.x) * TILE;
    if (tile + TILE > n) {
        for (long long i = tile + threadIdx.x; i < n; i += BLOCK) c[i] = a[i] + b[i];
        return;
    }

    const long long first = tile + threadIdx.x * WIDTH;
    Vector<float, WIDTH> x[LOADS], y[LOADS];
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
        const long long i = first + k * STRIDE;
        x[k] = STREAMING ? load_streaming<WIDTH>(a + i) : load_vector<WIDTH>(a + i);
        y[k] = STREAMING ? load_streaming<WIDTH>(b + i) : load_vector<WIDTH>(b + i);
    }
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
#pragma unroll
        for (int lane = 0; lane < WIDTH; ++lane) x[k][lane] += y[k][lane];
        if (STREAMING) store_streaming(c + first + k * STRIDE, x[k]);
        else store_vector(c + first + k * STRIDE, x[k]);
    }
}
