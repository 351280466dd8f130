#include "portable.h"

enum {
    none, writes_nothing, writes_zeros, lower_half, upper_half, not_a_number, drops_tail, first_call_only,
    fills_scratch, trusts_scratch, changes_input, before_start, past_end, illegal_access, hangs,
    refused_launch, much_shared, many_registers, none_again
};

GLOBAL int done[1 << 16];

KERNEL void twice(float* y, float* x, float* scratch, long long n) {
    EACH(i, n) {
        float result = 2 * x[i];
        if (FAULT == writes_nothing) continue;
        if (FAULT == writes_zeros) result = 0;
        if (FAULT == lower_half && i >= n / 2) continue;
        if (FAULT == upper_half && i < n / 2) continue;
        if (FAULT == not_a_number && i == 77) result = (result - result) / (x[0] - x[0]);
        if (FAULT == drops_tail && i == n - 1) continue;
        if (FAULT == first_call_only && done[i]) continue;
        if (FAULT == first_call_only) done[i] = 1;
        if (FAULT == fills_scratch) scratch[i] = result;
        if (FAULT == trusts_scratch) result = scratch[i];
        if (FAULT == changes_input && i == 5) x[i] = 0;
        if (FAULT == before_start && i == 0) y[-1] = result;
        if (FAULT == past_end && i == 0) y[n] = result;
        if (FAULT == illegal_access) CRASH();
        if (FAULT == hangs && i == 0) spin_seconds(8);
        if (FAULT == many_registers) {
            float held[100];
#pragma unroll
            for (int k = 0; k < 100; ++k) held[k] = ((volatile float*)x)[k];
#pragma unroll
            for (int k = 99; k >= 0; --k) ((volatile float*)scratch)[k] = held[k];
        }
        y[i] = result;
    }
}
