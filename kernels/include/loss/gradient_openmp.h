// The same as gradient.cuh, on all threads. A null db is not wanted.
#include <stdint.h>

void gradients(float* da, float* db, const float* a, const float* b, const float* g, int64_t n,
               double scale, int64_t threads) {
    const float weight = (float)(*g * scale);
#pragma omp parallel for simd schedule(static) num_threads(threads)
    for (int64_t i = 0; i < n; ++i) {
        da[i] = weight * slope_a(a[i], b[i]);
        if (db) db[i] = weight * slope_b(a[i], b[i]);
    }
}
