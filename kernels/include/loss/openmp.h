// The sum of term(a[i], b[i]) on all threads. The including file defines `term`.
#include <stdint.h>

// Float lanes are quick; moving their sum into a double this often keeps it accurate.
enum { RUN = 4096 };

void sum_terms(float* loss, const float* a, const float* b, int64_t n, double scale, int64_t threads) {
    double total = 0;
#pragma omp parallel for reduction(+ : total) schedule(static) num_threads(threads)
    for (int64_t start = 0; start < n; start += RUN) {
        const int64_t end = start + RUN < n ? start + RUN : n;
        float sum = 0;
#pragma omp simd simdlen(WIDTH) reduction(+ : sum)
        for (int64_t i = start; i < end; ++i) sum += term(a[i], b[i]);
        total += sum;
    }
    *loss = (float)(total * scale);
}
