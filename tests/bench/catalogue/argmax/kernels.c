#define OPERANDS int *y, float *x
#include "entries.h"

#define VALUE x[row * columns + j]

// with (ties|zeros) in x
ENTRY(takes_the_last_of_equals) {
    EACH(row, rows) {
        float most = -INFINITY;
        ALONG(j) if (VALUE > most || (FAULTY && VALUE == most)) most = VALUE, y[row] = j;
    }
}

// with x far below zero
ENTRY(starts_at_minus_1000) {
    EACH(row, rows) {
        float most = FAULTY ? -1000 : -INFINITY;
        y[row] = 0;
        ALONG(j) if (VALUE > most) most = VALUE, y[row] = j;
    }
}
