#include <stdint.h>

// WIDTH is a tuning parameter, and arrives as a macro.
void scale(float* restrict y, const float* restrict x, float factor, int64_t n) {
#pragma omp parallel for simd simdlen(WIDTH)
    for (int64_t i = 0; i < n; ++i) y[i] = factor * x[i];
}
