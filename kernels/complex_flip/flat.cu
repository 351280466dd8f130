#include "vector.cuh"

__device__ __forceinline__ void store_pair(float* address, const Vector<float, 4>& pair) {
    if (STREAMING) store_streaming(address, pair);
    else store_vector(address, pair);
}

__global__ void __launch_bounds__(BLOCK)
complex_flip(float* __restrict__ x_complex, float* __restrict__ y_flipped,
             const float* __restrict__ x, const float* __restrict__ y, long long n) {
    constexpr int STRIDE = 2 * BLOCK;
    constexpr int TILE = STRIDE * PAIRS;
    const long long tile = static_cast<long long>(blockIdx.x) * TILE;
    if (tile + TILE > n) {
        for (long long i = tile + threadIdx.x; i < n; i += BLOCK) {
            store_vector<2>(x_complex + 2 * i, {{x[i], 0}});
            store_vector<2>(y_flipped + 2 * i, {{y[n - 1 - i], 0}});
        }
        return;
    }

    const long long first = tile + 2 * threadIdx.x;
    Vector<float, 4> of_x[PAIRS], of_y[PAIRS];
#pragma unroll
    for (int k = 0; k < PAIRS; ++k) {
        const long long i = first + k * STRIDE;
        const Vector<float, 2> pair = load_vector<2>(x + i);
        of_x[k] = {{pair[0], 0, pair[1], 0}};
        of_y[k] = {{y[n - 1 - i], 0, y[n - 2 - i], 0}};  // not aligned if n is odd
    }
#pragma unroll
    for (int k = 0; k < PAIRS; ++k) {
        store_pair(x_complex + 2 * (first + k * STRIDE), of_x[k]);
        store_pair(y_flipped + 2 * (first + k * STRIDE), of_y[k]);
    }
}
