#include "../rowwise/openmp.h"

// Each of `threads` shares of the rows has its own row of `partials`, so the order is fixed.
void rms_norm_grad(Element* dx, float* dw, double* partials, const Element* x, const Element* w,
                   const Element* g, float epsilon, int64_t rows, int64_t length, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int share = 0; share < threads; ++share) {
        double* own = memset(partials + share * length, 0, length * sizeof(double));
        for (int64_t row = rows * share / threads; row < rows * (share + 1) / threads; ++row) {
            const Element *xs = x + row * length, *gs = g + row * length;
            double dot = 0;
#pragma omp simd simdlen(WIDTH) reduction(+ : dot)
            for (int64_t i = 0; i < length; ++i) dot += widened(gs[i]) * widened(w[i]) * widened(xs[i]);
            const float r = 1 / sqrt(row_dot(xs, xs, length) / length + epsilon);
            const float of_g = length == 1 ? r * r * epsilon : 1;  // as in slopes.cuh
            const float of_x = length == 1 ? 0 : r * dot / length;
#pragma omp simd simdlen(WIDTH)
            for (int64_t i = 0; i < length; ++i) {
                const float normed = r * widened(xs[i]), gw = widened(gs[i]) * widened(w[i]);
                own[i] += widened(gs[i]) * normed;
                dx[row * length + i] = rounded(r * (of_g * gw - of_x * normed));
            }
        }
    }
    for (int64_t i = 0; i < length; ++i) {
        double sum = 0;
        for (int share = 0; share < threads; ++share) sum += partials[share * length + i];
        dw[i] = sum;
    }
}
