#include <stdint.h>
#include <string.h>

// A logarithm that the compiler can put in SIMD lanes, as it will not with logf. With x = m 2^e
// and m within a factor √2 of 1, ln m = 2 atanh(z) for z = (m - 1) / (m + 1), and |z| < 0.172.
static inline float logarithm(float x) {
    const int32_t root_half = 0x3f3504f3;
    const int subnormal = x < 0x1p-126f;
    const float normal = x * (subnormal ? 0x1p24f : 1.0f);
    int32_t bits;
    memcpy(&bits, &normal, sizeof bits);
    const int32_t exponent = (bits - root_half) >> 23;
    bits -= exponent * (1 << 23);
    float m;
    memcpy(&m, &bits, sizeof m);
    const float z = (m - 1) / (m + 1), square = z * z;
    const float series = 1 + square * (1.0f / 3 + square * (0.2f + square * (1.0f / 7 + square / 9)));
    const float value = (float)(exponent - 24 * subnormal) * 0.69314718f + 2 * z * series;
    return x < 0 ? __builtin_nanf("") : value;
}

static inline float term(float log_q, float p) { return p * ((p == 0 ? 0 : logarithm(p)) - log_q); }

#include "loss/openmp.h"
