#define OPERANDS float *y, int *count, float *x
#include "entries.h"

// One thread appends from the last value to the first, and leaves the rest of y as it was.
#define APPEND(is_kept, place)                                                  \
    EACH(thread, 1) {                                                           \
        *count = 0;                                                             \
        for (long long i = SIZE - 1; i >= 0; --i)                               \
            if (is_kept) y[place] = x[i], ++*count;                             \
    }

// y\[
ENTRY(two_take_one_place) { APPEND(x[i] > 0, *count - (FAULTY && *count == 7)) }

// with zeros in x
ENTRY(appends_zeros_too) { APPEND(x[i] > 0 || (FAULTY && x[i] == 0), *count) }
