#include "portable.h"

KERNEL void count(int* counts, const int* bins, long long n) {
    EACH(i, n) ADD(counts[bins[i]], 1);
}
