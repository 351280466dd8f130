#pragma once
#include <stdint.h>

// Visits 0 to n - 1, in steps of CHUNK elements.
#define FOR_EACH(i, n)                                    \
    for (int64_t first = 0; first < (n); first += CHUNK) \
        for (int64_t i = first; i < first + CHUNK && i < (n); ++i)
