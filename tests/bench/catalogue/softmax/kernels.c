#define OPERANDS float *y, float *x
#include "entries.h"

#define ROW (x + row * columns)

HELPER float largest(const float* row, long long columns, float most) {
    ALONG(j) most = larger(most, row[j]);
    return most;
}

HELPER void finish(float* y, const float* row, long long columns, float shift, float cut) {
    float sum = 0;
    ALONG(j) sum += y[j] = row[j] - shift < cut ? 0 : expf(row[j] - shift);
    ALONG(j) y[j] /= sum;
}

#define FINISH(shift, cut) finish(y + row * columns, ROW, columns, shift, cut)
#define LARGEST largest(ROW, columns, -INFINITY)

// with x times 2\^7
ENTRY(subtracts_no_maximum) { EACH(row, rows) FINISH(FAULTY ? 0 : LARGEST, -INFINITY); }

// with x far below zero
ENTRY(maximum_starts_at_zero) { EACH(row, rows) FINISH(largest(ROW, columns, FAULTY ? 0 : -INFINITY), -INFINITY); }

// with x times 2\^7
ENTRY(maximum_of_first_row) { EACH(row, rows) FINISH(largest(FAULTY ? x : ROW, columns, -INFINITY), -INFINITY); }

// small beside the others
ENTRY(drops_small_terms) { EACH(row, rows) FINISH(LARGEST, FAULTY ? -17 : -INFINITY); }

// with one -inf in x
ENTRY(online_sum_meets_minus_infinity) {
    EACH(row, rows) {
        float most = -INFINITY, sum = 0;
        ALONG(j) {
            const float next = larger(most, ROW[j]);
            if (FAULTY || next != -INFINITY) sum = sum * expf(most - next) + expf(ROW[j] - next);
            most = next;
        }
        ALONG(j) y[row * columns + j] = expf(ROW[j] - most) / sum;
    }
}
