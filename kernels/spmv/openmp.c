#include <math.h>
#include <stdint.h>

// The first row that starts at nonzero k or later.
static int64_t first_row_from(int64_t k, const int32_t* ptr, int64_t rows) {
    int64_t low = 0, high = rows;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (ptr[middle] < k) low = middle + 1;
        else high = middle;
    }
    return low;
}

void multiply(float* restrict y, const int32_t* restrict ptr, const int32_t* restrict col,
              const float* restrict val, const float* restrict x, int64_t rows, uint32_t columns,
              int64_t nonzeros, int64_t threads) {
    int is_faulty = ptr[0] != 0 || ptr[rows] != nonzeros;
    for (int64_t row = 0; row < rows; ++row) is_faulty |= ptr[row] > ptr[row + 1];
    if (is_faulty) {
        for (int64_t row = 0; row < rows; ++row) y[row] = NAN;
        return;
    }
#pragma omp parallel for schedule(static, 1) num_threads(threads)
    for (int64_t share = 0; share < threads; ++share) {
        const int64_t first = first_row_from(nonzeros * share / threads, ptr, rows);
        const int64_t last =
            share + 1 < threads ? first_row_from(nonzeros * (share + 1) / threads, ptr, rows) : rows;
        for (int64_t row = first; row < last; ++row) {
            float sum = 0;
#pragma omp simd simdlen(WIDTH) reduction(+ : sum)
            for (int64_t k = ptr[row]; k < ptr[row + 1]; ++k)
                sum += val[k] * ((uint32_t)col[k] < columns ? x[col[k]] : NAN);
            y[row] = sum;
        }
    }
}
