#include "portable.h"

KERNEL void twice(volatile float* y, const float* x, long long n) {
    for (int repeat = 0; repeat < (CAREFUL ? 30 : 1); ++repeat)
        EACH(i, CAREFUL ? n : n / 4 * 4) y[i] = 2 * x[i];
}
