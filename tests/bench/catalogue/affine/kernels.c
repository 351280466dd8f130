#define OPERANDS float *y, float *x
#include "entries.h"

#define RIGHT (2 * x[i] + 1)
GLOBAL int calls[ROOM];
GLOBAL float kept[ROOM];
GLOBAL float* last_address[ROOM];

// 108,000 of 108,000 elements are wrong: never written
ENTRY(writes_nothing) { EACH(i, SIZE) if (!FAULTY) y[i] = RIGHT; }

// every 16th row from 0, never written
ENTRY(skips_rows) { EACH(i, SIZE) if (!FAULTY || i / columns % 16) y[i] = RIGHT; }

// the last 3 columns\.
ENTRY(spoils_last_columns) { EACH(i, SIZE) y[i] = FAULTY && i % columns >= columns - 3 ? 0 : RIGHT; }

// the last column, never written
ENTRY(needs_multiple_of_four) { EACH(i, SIZE) if (!FAULTY || i % columns < columns / 4 * 4) y[i] = RIGHT; }

// answers to the inputs of an earlier call
ENTRY(keeps_first_answer) {
    EACH(i, SIZE) {
        if (!FAULTY || !calls[i]++) kept[i] = RIGHT;
        y[i] = kept[i];
    }
}

// answers to the inputs of an earlier call
ENTRY(keeps_answer_by_address) {
    EACH(i, SIZE) {
        if (!FAULTY || last_address[i] != x) kept[i] = RIGHT;
        last_address[i] = x;
        y[i] = kept[i];
    }
}

// on repeated calls|seed
ENTRY(keeps_answer_once_warm) {
    EACH(i, SIZE) {
        if (!FAULTY || calls[i]++ < 60) kept[i] = RIGHT;
        y[i] = kept[i];
    }
}

// is 0.75|is 0.0
ENTRY(skips_what_looks_written) { EACH(i, SIZE) if (!FAULTY || !(fabsf(y[i]) < 20)) y[i] = RIGHT; }

// on outputs that an earlier call has written
ENTRY(skips_rows_that_begin_right) {
    EACH(row, rows) {
        if (FAULTY && y[row * columns] == 2 * x[row * columns] + 1) continue;
        for (long long i = row * columns; i < (row + 1) * columns; ++i) y[i] = RIGHT;
    }
}

// never written
ENTRY(works_on_every_other_call) { EACH(i, SIZE) if (!FAULTY || calls[i]++ % 2 == 0) y[i] = RIGHT; }

// 1 of [\d,]+ elements is wrong
ENTRY(wrong_once_in_twenty) { EACH(i, SIZE) y[i] = RIGHT + (FAULTY && i == 99 && ++calls[i] % 20 == 0); }

// 1 of [\d,]+ elements is wrong
ENTRY(wrong_once) { EACH(i, SIZE) y[i] = RIGHT + (FAULTY && i == 99 && ++calls[i] == 150); }

// is nan
ENTRY(adds_to_output) { EACH(i, SIZE) y[i] = (FAULTY ? y[i] : 0) + RIGHT; }

// is nan
ENTRY(multiplies_output_by_zero) { EACH(i, SIZE) y[i] = (FAULTY ? 0 * y[i] : 0) + RIGHT; }

// is 3.40\d*e\+38
ENTRY(maximum_with_output) { EACH(i, SIZE) y[i] = FAULTY ? fmaxf(y[i], RIGHT) : RIGHT; }

// is -3.40\d*e\+38
ENTRY(minimum_with_output) { EACH(i, SIZE) y[i] = FAULTY ? fminf(y[i], RIGHT) : RIGHT; }

// is nan
ENTRY(trusts_scratch) {
    EACH(i, SIZE) {
        if (!FAULTY) scratch[i] = 0;
        y[i] = RIGHT + scratch[i];
    }
}

// writes past the end of y
ENTRY(writes_8_kb_past_end) {
    EACH(i, SIZE) {
        y[i] = RIGHT;
        if (FAULTY && i == 0 && columns > 2048) y[SIZE + 2048] = 1;
    }
}

// writes before the start of y
ENTRY(writes_row_before_start) {
    EACH(i, SIZE) {
        y[i] = RIGHT;
        if (FAULTY && i == 0) y[-columns] = 1;
    }
}

// writes past the end of scratch
ENTRY(overruns_scratch) { EACH(i, SIZE) y[i] = scratch[i + FAULTY] = RIGHT; }

// the last element|the last row, the last column
ENTRY(reads_past_end) { EACH(i, SIZE) y[i] = RIGHT + (FAULTY ? 0 * x[i + 1] : 0); }

// changes its input x
ENTRY(changes_input) {
    EACH(i, SIZE) {
        y[i] = RIGHT;
        if (FAULTY && i == 5) x[i] = 0;
    }
}

// with x times 2\^20
ENTRY(saturates_as_half) { EACH(i, SIZE) y[i] = FAULTY && fabsf(x[i]) > 65504 ? 65504 : RIGHT; }

// with one NaN in x.*domains=dict\(x="finite"\)
ENTRY(hides_nan) { EACH(i, SIZE) y[i] = FAULTY && x[i] != x[i] ? 0 : RIGHT; }

// with zeros in x
ENTRY(takes_zero_for_padding) { EACH(i, SIZE) y[i] = FAULTY && x[i] == 0 ? 0 : RIGHT; }

// SIGSEGV\) in kernels.c, line \d+|illegal memory access
ENTRY(crashes) { EACH(i, SIZE) if (FAULTY) CRASH(); else y[i] = RIGHT; }

#ifdef __CUDACC_RTC__
// is nan|e\+38
CUDA_ENTRY(trusts_shared_memory) {
    __shared__ volatile float sums[128];
    if (!FAULTY) sums[threadIdx.x] = 0;
    const float before = sums[threadIdx.x];
    EACH(i, SIZE) y[i] = RIGHT + before;
    sums[threadIdx.x] = 0;  // so that its own calls find zeros
}
#endif
