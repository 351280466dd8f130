#include <stdint.h>

void diffuse(float* restrict y, const float* restrict x, int64_t h, int64_t w, int64_t threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t row = 1; row < h - 1; ++row) {
#pragma omp simd simdlen(WIDTH)
        for (int64_t i = row * w + 1; i < row * w + w - 1; ++i)
            y[i] = (x[i] + x[i - 1] + x[i + 1] + x[i - w] + x[i + w]) * 0.2f;
    }
}
