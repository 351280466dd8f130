#define OPERANDS float *y, float *x
#include "entries.h"

// with x negated.*domains=dict\(x="positive"\)
ENTRY(only_copies) { EACH(i, SIZE) y[i] = FAULTY ? x[i] : larger(x[i], 0); }

// with x times 2\^7
ENTRY(clips_at_six) { EACH(i, SIZE) y[i] = FAULTY && x[i] > 6 ? 6 : larger(x[i], 0); }

// with one -inf in x
ENTRY(multiplies_by_a_mask) {
    EACH(i, SIZE) {
        volatile float mask = x[i] > 0;
        y[i] = FAULTY ? x[i] * mask : larger(x[i], 0);
    }
}
