#include "portable.h"

// Inputs lie below 2, so anything larger is its own result from an earlier call.
KERNEL void twice(float* x, long long n) {
    EACH(i, n) {
        if (x[i] >= 2) CRASH();
        x[i] *= 2;
    }
}
