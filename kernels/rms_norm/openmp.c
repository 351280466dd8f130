#include "../rowwise/openmp.h"

void rms_norm(Element* y, const Element* x, const Element* w, float epsilon, int64_t rows,
              int64_t length, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t row = 0; row < rows; ++row) {
        const Element* in = x + row * length;
        const float r = 1 / sqrt(row_dot(in, in, length) / length + epsilon);
#pragma omp simd simdlen(WIDTH)
        for (int64_t i = 0; i < length; ++i)
            y[row * length + i] = rounded(widened(in[i]) * r * widened(w[i]));
    }
}
