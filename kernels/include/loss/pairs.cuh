#pragma once
#include "vector.cuh"

template <int WIDTH>
__device__ __forceinline__ Vector<float, WIDTH> load_once(const float* address) {
    return STREAMING ? load_streaming<WIDTH>(address) : load_vector<WIDTH>(address);
}

// Calls visit(a[i], b[i]) for each element of the vectors first, first + step, ... of n elements.
// IN_FLIGHT vectors of each array are requested before the first is used. The last n % WIDTH
// elements go to the threads whose `first` is less than that.
template <int WIDTH, int IN_FLIGHT, typename Visit>
__device__ __forceinline__ void for_each_pair(const float* a, const float* b, long long n,
                                              long long first, long long step, Visit visit) {
    const long long vectors = n / WIDTH;
    for (long long start = first; start < vectors; start += IN_FLIGHT * step) {
        Vector<float, WIDTH> x[IN_FLIGHT], y[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            const long long i = start + k * step;
            if (i >= vectors) continue;
            x[k] = load_once<WIDTH>(a + i * WIDTH);
            y[k] = load_once<WIDTH>(b + i * WIDTH);
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            if (start + k * step >= vectors) continue;
#pragma unroll
            for (int lane = 0; lane < WIDTH; ++lane) visit(x[k][lane], y[k][lane]);
        }
    }
    const long long tail = vectors * WIDTH + first;
    if (WIDTH > 1 && tail < n) visit(a[tail], b[tail]);
}
