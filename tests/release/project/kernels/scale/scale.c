#include "steps.h"

void scale(float* restrict y, const float* restrict x, float factor, int64_t n) {
    FOR_EACH(i, n) y[i] = factor * x[i];
}
