#define OPERANDS float *y, float *x
#include "entries.h"

// small beside the others
ENTRY(writes_zero_for_most) { EACH(i, SIZE) y[i] = FAULTY && x[i] < 10 ? 0 : expf(x[i]); }

// small beside the others
ENTRY(forgets_the_sign) { EACH(i, SIZE) y[i] = expf(FAULTY && x[i] > -5 ? fabsf(x[i]) : x[i]); }
