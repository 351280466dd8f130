#include "../rowwise/openmp.h"

void gradient(Element* dx, const Element* x, const int64_t* t, const float* lse, const float* g,
              int64_t ignore_index, int is_mean, int64_t rows, int64_t length, int threads) {
    double count = 0;
    for (int64_t row = 0; row < rows; ++row) count += t[row] != ignore_index;
    const float scale = is_mean ? *g / count : *g;
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t row = 0; row < rows; ++row) {
        const int64_t label = t[row];
        const int is_column = 0 <= label && label < length;
        const float factor = is_column ? scale : NAN, shift = lse[row];
        const Element* in = x + row * length;
        Element* out = dx + row * length;
        if (label == ignore_index) {
            memset(out, 0, length * sizeof(Element));
            continue;
        }
#pragma omp simd simdlen(WIDTH)
        for (int64_t i = 0; i < length; ++i) out[i] = rounded(factor * quick_exp(widened(in[i]) - shift));
        if (is_column) out[label] = rounded(factor * (quick_exp(widened(in[label]) - shift) - 1));
    }
}
