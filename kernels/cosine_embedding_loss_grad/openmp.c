#include <math.h>
#include <stdint.h>

// A null db is not wanted.
void gradients(float* da, float* db, const float* a, const float* b, const float* y, const float* g,
               int64_t rows, int64_t length, double margin, double scale, int64_t threads) {
    const double epsilon = 1e-12;
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t row = 0; row < rows; ++row) {
        const int64_t start = row * length, end = start + length;
        double ab = 0, aa = epsilon, bb = epsilon;
#pragma omp simd reduction(+ : ab, aa, bb)
        for (int64_t i = start; i < end; ++i) {
            ab += a[i] * b[i];
            aa += a[i] * a[i];
            bb += b[i] * b[i];
        }
        const double norms = sqrt(aa * bb), cosine = ab / norms;
        const double weight = *g * scale * (y[row] == 1 ? -1 : y[row] == -1 && cosine >= margin);
        const float other = weight / norms, own_a = weight * cosine / aa, own_b = weight * cosine / bb;
#pragma omp simd
        for (int64_t i = start; i < end; ++i) {
            da[i] = other * b[i] - own_a * a[i];
            if (db) db[i] = other * a[i] - own_b * b[i];
        }
    }
}
