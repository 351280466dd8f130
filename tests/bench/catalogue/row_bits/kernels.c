#define OPERANDS \
    long long *total, unsigned short *some, unsigned char *every, signed char *least, unsigned *most, unsigned char *x
#include "entries.h"

#define VALUE x[row * columns + j]
#define ALL_BUT(unset)                                          \
    EACH(row, rows) {                                           \
        const void* const left = FAULTY ? (void*)unset : 0;     \
        if (left != total) total[row] = 0;                      \
        if (left != some) some[row] = 0;                        \
        if (left != every) every[row] = 255;                    \
        if (left != least) least[row] = 127;                    \
        if (left != most) most[row] = 0;                        \
        ALONG(j) {                                              \
            total[row] += VALUE;                                \
            some[row] |= VALUE;                                 \
            every[row] &= VALUE;                                \
            if (VALUE < least[row]) least[row] = VALUE;         \
            if (VALUE > most[row]) most[row] = VALUE;           \
        }                                                       \
    }

// total\[
ENTRY(integer_sum_not_set) { ALL_BUT(total) }

// some\[
ENTRY(or_not_set) { ALL_BUT(some) }

// every\[
ENTRY(and_not_set) { ALL_BUT(every) }

// least\[
ENTRY(signed_minimum_not_set) { ALL_BUT(least) }

// most\[
ENTRY(unsigned_maximum_not_set) { ALL_BUT(most) }
