#pragma once
#include "vector.cuh"

// Calls visit(a[i], b[i]) on this thread's share of n elements. At the vectors first, first + step,
// ... it requests IN_FLIGHT vectors of each array, `gap` apart, before it uses one. The last
// n % WIDTH elements go to the threads whose `first` is less than that.
template <int WIDTH, int IN_FLIGHT, typename Visit>
__device__ __forceinline__ void for_each_pair(const float* a, const float* b, long long n,
                                              long long first, int gap, long long step,
                                              Visit visit) {
    const long long vectors = n / WIDTH;
    // Unrolled, the loop would begin with a 64-bit division.
#pragma unroll 1
    for (long long start = first; start < vectors; start += step) {
        Vector<float, WIDTH> x[IN_FLIGHT], y[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            const long long i = start + k * gap;
            if (i >= vectors) continue;
            x[k] = load_streaming<WIDTH>(a + i * WIDTH);
            y[k] = load_streaming<WIDTH>(b + i * WIDTH);
        }
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k) {
            if (start + k * gap >= vectors) continue;
#pragma unroll
            for (int lane = 0; lane < WIDTH; ++lane) visit(x[k][lane], y[k][lane]);
        }
    }
    const long long tail = vectors * WIDTH + first;
    if (WIDTH > 1 && tail < n) visit(a[tail], b[tail]);
}
