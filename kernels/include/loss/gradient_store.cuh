// Wide stores of the gradients of two arrays.
#pragma once
#include "vector.cuh"

template <bool BOTH, int WIDTH, typename Slopes>
__device__ __forceinline__ void store_slopes(float* da, float* db, Vector<float, WIDTH> a,
                                             Vector<float, WIDTH> b, Slopes slopes) {
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane) {
        const float2 both = slopes(a[lane], b[lane]);
        a[lane] = both.x;
        b[lane] = both.y;
    }
    store_vector(da, a);
    if (BOTH) store_vector(db, b);
}

// Writes (da[i], db[i]) = slopes(a[i], b[i]) for each element of the vectors first, first + step,
// ... of n elements, and db only with BOTH. The last n % WIDTH elements go to the threads whose
// `first` is less than that. Loads that `slopes` does not use are compiled away.
template <int WIDTH, bool BOTH, typename Slopes>
__device__ __forceinline__ void store_gradients(float* da, float* db, const float* a, const float* b,
                                                long long n, long long first, long long step,
                                                Slopes slopes) {
    const long long whole = n / WIDTH * WIDTH;
    for (long long i = first * WIDTH; i < whole; i += step * WIDTH)
        store_slopes<BOTH>(da + i, db + i, load_vector<WIDTH>(a + i), load_vector<WIDTH>(b + i),
                           slopes);
    if (const long long tail = whole + first; WIDTH > 1 && tail < n) {
        const float2 both = slopes(a[tail], b[tail]);
        da[tail] = both.x;
        if (BOTH) db[tail] = both.y;
    }
}
