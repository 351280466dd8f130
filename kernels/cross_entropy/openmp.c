#include "../rowwise/openmp.h"

void cross_entropy(float* loss, float* lse, const Element* x, const int64_t* t, int64_t ignore_index,
                   int is_mean, int64_t rows, int64_t length, int threads) {
    double total = 0, count = 0;
#pragma omp parallel for schedule(static) num_threads(threads) reduction(+ : total, count)
    for (int64_t row = 0; row < rows; ++row) {
        double sum;
        const double largest = row_exponentials(x + row * length, length, &sum);
        lse[row] = largest + log(sum);
        if (t[row] == ignore_index) continue;
        const float target = 0 <= t[row] && t[row] < length ? widened(x[row * length + t[row]]) : NAN;
        total += largest - target + log(sum), count += 1;
    }
    *loss = is_mean ? total / count : total;
}
