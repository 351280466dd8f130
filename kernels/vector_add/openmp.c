#include <stdint.h>

void add(float* restrict c, const float* restrict a, const float* restrict b, int64_t n,
         int64_t threads) {
#pragma omp parallel for simd simdlen(WIDTH) schedule(static) num_threads(threads)
    for (int64_t i = 0; i < n; ++i) c[i] = a[i] + b[i];
}
