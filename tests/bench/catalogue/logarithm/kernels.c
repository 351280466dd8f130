#define OPERANDS float *y, float *x
#include "entries.h"

// The right twins would fail outside the domain.
#define LOG logf(fabsf(x[i]))

// is inf, expected -inf
ENTRY(infinity_of_wrong_sign) { EACH(i, SIZE) y[i] = FAULTY && x[i] == 0 ? INFINITY : LOG; }

// is nan, expected -inf
ENTRY(nan_for_infinity) { EACH(i, SIZE) y[i] = FAULTY && x[i] == 0 ? NAN : LOG; }

// with x times 2\^-20
ENTRY(adds_an_epsilon) { EACH(i, SIZE) y[i] = FAULTY && x[i] ? logf(x[i] + 1e-11f) : LOG; }
