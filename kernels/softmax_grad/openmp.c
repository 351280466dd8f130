#include "../rowwise/openmp.h"

void softmax_grad(Element* dx, const Element* y, const Element* g, int64_t rows, int64_t length,
                  int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t row = 0; row < rows; ++row) {
        const float mean = row_dot(y + row * length, g + row * length, length);
#pragma omp simd simdlen(WIDTH)
        for (int64_t i = row * length; i < (row + 1) * length; ++i)
            dx[i] = rounded(widened(y[i]) * (widened(g[i]) - mean));
    }
}
