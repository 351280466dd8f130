#include <math.h>
#include <stdint.h>

void cosine_loss(float* loss, const float* a, const float* b, const float* y, int64_t rows,
                 int64_t length, double margin, double scale, int64_t threads) {
    const double epsilon = 1e-12;
    double total = 0;
#pragma omp parallel for reduction(+ : total) schedule(static) num_threads(threads)
    for (int64_t row = 0; row < rows; ++row) {
        const float *x = a + row * length, *z = b + row * length;
        float ab = 0, aa = 0, bb = 0;
#pragma omp simd simdlen(WIDTH) reduction(+ : ab, aa, bb)
        for (int64_t i = 0; i < length; ++i) {
            ab += x[i] * z[i];
            aa += x[i] * x[i];
            bb += z[i] * z[i];
        }
        const double cosine = ab / sqrt((aa + epsilon) * (bb + epsilon));
        total += y[row] > 0 ? 1 - cosine : cosine < margin ? 0 : cosine - margin;
    }
    *loss = (float)(total * scale);
}
