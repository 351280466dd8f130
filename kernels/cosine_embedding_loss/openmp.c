#include <math.h>
#include <stdint.h>

// Float lanes are quick; moving their sums into doubles this often keeps them accurate.
enum { RUN = 1024 };

void cosine_loss(float* loss, const float* a, const float* b, const float* y, int64_t rows,
                 int64_t length, double margin, double scale, int64_t threads) {
    const double epsilon = 1e-12;
    double total = 0;
#pragma omp parallel for reduction(+ : total) schedule(static) num_threads(threads)
    for (int64_t row = 0; row < rows; ++row) {
        const float *x = a + row * length, *z = b + row * length;
        double dot = 0, x_squared = epsilon, z_squared = epsilon;
        for (int64_t start = 0; start < length; start += RUN) {
            const int64_t end = start + RUN < length ? start + RUN : length;
            float ab = 0, aa = 0, bb = 0;
#pragma omp simd simdlen(WIDTH) reduction(+ : ab, aa, bb)
            for (int64_t i = start; i < end; ++i) {
                ab += x[i] * z[i];
                aa += x[i] * x[i];
                bb += z[i] * z[i];
            }
            dot += ab;
            x_squared += aa;
            z_squared += bb;
        }
        const double cosine = dot / sqrt(x_squared * z_squared);
        if (y[row] == 1) total += 1 - cosine;
        if (y[row] == -1) total += cosine < margin ? 0 : cosine - margin;
    }
    *loss = (float)(total * scale);
}
