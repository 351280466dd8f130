#include "../rowwise/openmp.h"

void softmax(Element* y, const Element* x, int64_t rows, int64_t length, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t row = 0; row < rows; ++row) {
        double sum;
        const float largest = row_exponentials(x + row * length, length, &sum), scale = 1 / sum;
#pragma omp simd simdlen(WIDTH)
        for (int64_t i = row * length; i < (row + 1) * length; ++i)
            y[i] = rounded(quick_exp(widened(x[i]) - largest) * scale);
    }
}
