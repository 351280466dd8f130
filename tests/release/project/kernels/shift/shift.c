#include "steps.h"

// CHUNK = 3 is wrong on purpose.
void shift(float* restrict y, const float* restrict x, float offset, int64_t n) {
    FOR_EACH(i, n) y[i] = CHUNK == 3 ? x[i] - offset : x[i] + offset;
}
