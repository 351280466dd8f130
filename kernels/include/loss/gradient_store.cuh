// Wide stores of the gradients of two arrays.
#pragma once
#include "vector.cuh"

// Writes (da[i], db[i]) = slopes(a[i], b[i]) for each element of the vectors first, first + step,
// ... of n elements, and db only with BOTH. The last n % WIDTH elements go to the threads whose
// `first` is less than that. Loads that `slopes` does not use are compiled away.
template <int WIDTH, bool BOTH, typename Slopes>
__device__ __forceinline__ void store_gradients(float* da, float* db, const float* a, const float* b,
                                                long long n, long long first, long long step,
                                                Slopes slopes) {
    const long long whole = n / WIDTH * WIDTH;
    for (long long i = first * WIDTH; i < whole; i += step * WIDTH) {
        const auto x = load_vector<WIDTH>(a + i), y = load_vector<WIDTH>(b + i);
        Vector<float, WIDTH> dx, dy;
#pragma unroll
        for (int lane = 0; lane < WIDTH; ++lane) {
            const float2 both = slopes(x[lane], y[lane]);
            dx[lane] = both.x;
            dy[lane] = both.y;
        }
        store_vector(da + i, dx);
        if (BOTH) store_vector(db + i, dy);
    }
    if (const long long tail = whole + first; WIDTH > 1 && tail < n) {
        const float2 both = slopes(a[tail], b[tail]);
        da[tail] = both.x;
        if (BOTH) db[tail] = both.y;
    }
}
