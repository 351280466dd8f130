#define OPERANDS float *y, float *x
#include "entries.h"

#define VALUE x[row * columns + j]

HELPER void normalize(float* y, const float* x, long long row, long long columns, int adds_always,
                      float smallest) {
    float sum = 0, squares = 0;
    ALONG(j) sum += VALUE;
    const float mean = sum * (1.0f / columns);
    ALONG(j) squares += (VALUE - mean) * (VALUE - mean);
    const float variance = squares / columns + (adds_always || squares > smallest ? 1e-5f : 0);
    ALONG(j) y[row * columns + j] = (VALUE - mean) / sqrtf(variance);
}

// with (zeros|constant rows) in x
ENTRY(divides_by_zero_on_constant_rows) { EACH(row, rows) normalize(y, x, row, columns, !FAULTY, 0); }
