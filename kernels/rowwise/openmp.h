// For the C implementations: elements of any of the three types, and an exp that is vectorized.
#pragma once

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#define FLOAT32 1
#define FLOAT16 2
#define BFLOAT16 3

static inline float as_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof(value));
    return value;
}

static inline uint32_t as_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof(bits));
    return bits;
}

// Not every C compiler has the 16-bit types.
#if ELEMENT == FLOAT32
typedef float Element;
static inline float widened(Element value) { return value; }
static inline Element rounded(float value) { return value; }
#elif ELEMENT == BFLOAT16
typedef uint16_t Element;
static inline float widened(Element value) { return as_float((uint32_t)value << 16); }
static inline Element rounded(float value) {
    const uint32_t bits = as_bits(value);
    return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#else
typedef uint16_t Element;
static inline float widened(Element value) {
    const uint32_t size = (uint32_t)(value & 0x7fff) << 13, sign = (uint32_t)(value & 0x8000) << 16;
    const uint32_t finite = as_bits(as_float(size) * 0x1p112f);
    return as_float(sign | (size >= 0x7c00u << 13 ? size | 0x7f800000 : finite));
}
static inline Element rounded(float value) {
    const uint32_t size = as_bits(value) & 0x7fffffff;
    const uint32_t normal = (size - (112u << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    const uint32_t subnormal = as_bits(fabsf(value) + 0.5f) - as_bits(0.5f);
    const uint32_t finite = fabsf(value) < 0x1p-14f ? subnormal : normal;
    const uint32_t bits = value != value ? 0x7fff : fabsf(value) >= 65536 ? 0x7c00 : finite;
    return (as_bits(value) >> 16 & 0x8000) | bits;
}
#endif

// exp(x) as 2^n exp(r) with |r| <= ln(2) / 2. The library's expf is only vectorized under
// -ffast-math, which would break masks.
static inline float quick_exp(float x) {
    const float rounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
    const float shifted = x * 1.442695041f + rounder, n = shifted - rounder;
    const float r = (x - n * 0.693359375f) + n * 2.12194440e-4f;  // ln(2) in two parts
    const float high = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720));
    const float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * high)));
    const int32_t exponent = (int32_t)(as_bits(shifted) - as_bits(rounder)), half = exponent / 2;
    const float result = series * as_float((uint32_t)(half + 127) << 23) *
                         as_float((uint32_t)(exponent - half + 127) << 23);
    return x < -104 ? 0 : x > 89 ? INFINITY : result;
}

// The row's largest element, and through `sum` that of exp(x - largest).
static inline float row_exponentials(const Element* row, int64_t length, double* sum) {
    float largest = -FLT_MAX;
    double total = 0;
#pragma omp simd simdlen(WIDTH) reduction(max : largest)
    for (int64_t i = 0; i < length; ++i)
        largest = widened(row[i]) > largest ? widened(row[i]) : largest;
#pragma omp simd simdlen(WIDTH) reduction(+ : total)
    for (int64_t i = 0; i < length; ++i) total += quick_exp(widened(row[i]) - largest);
    *sum = total;
    return largest;
}

static inline double row_dot(const Element* first, const Element* second, int64_t length) {
    double sum = 0;
#pragma omp simd simdlen(WIDTH) reduction(+ : sum)
    for (int64_t i = 0; i < length; ++i) sum += widened(first[i]) * widened(second[i]);
    return sum;
}
