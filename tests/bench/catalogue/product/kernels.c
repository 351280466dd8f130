#define OPERANDS float *y, float *x, float *w
#include "entries.h"

#define A x[i / columns * columns + j]
#define B w[j * columns + i % columns]

// inversely along axis
ENTRY(keeps_36_bits_of_each_row) {
    EACH(i, SIZE) {
        float most = 0, sum = 0;
        ALONG(j) if (isfinite(A)) most = fmaxf(most, fabsf(A));
        ALONG(j) sum += (FAULTY && fabsf(A) < most / 68719476736.0f ? 0 : A) * B;
        y[i] = sum;
    }
}

// with one \+inf in
ENTRY(splits_an_infinity) {
    EACH(i, SIZE) {
        float sum = 0;
        ALONG(j) sum += FAULTY ? 0.5f * A * B + (A - 0.5f * A) * B : A * B;
        y[i] = sum;
    }
}

// with x and w times 2\^-20
ENTRY(prunes_tiny_terms) {
    EACH(i, SIZE) {
        float sum = 0;
        ALONG(j) if (!FAULTY || !(fabsf(A * B) < 1e-9f)) sum += A * B;
        y[i] = sum;
    }
}
