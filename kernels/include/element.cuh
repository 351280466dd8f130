// The type of element that a plan has chosen with `launch.define_element`.
#pragma once

#include <cuda_fp16.h>

#define FLOAT32 1
#define FLOAT16 2
#define BFLOAT16 3
#define FLOAT8_E4M3FN 4

#ifndef ELEMENT
#define ELEMENT FLOAT16
#endif

// `Half` is the 16-bit type that goes with the elements.
#if ELEMENT == FLOAT32 || ELEMENT == FLOAT16
using Half = half;
using HalfPair = half2;
#else
#include <cuda_bf16.h>
using Half = __nv_bfloat16;
using HalfPair = __nv_bfloat162;
#endif

#if ELEMENT == FLOAT32
using Element = float;
#elif ELEMENT == FLOAT8_E4M3FN
#include <cuda_fp8.h>
using Element = __nv_fp8_e4m3;
#else
using Element = Half;
#endif

// Two Halves in one register. Rounding one at a time would take a slower unit.
__device__ __forceinline__ unsigned rounded_pair(float low, float high) {
#if ELEMENT == FLOAT32 || ELEMENT == FLOAT16
    const HalfPair pair = __floats2half2_rn(low, high);
#else
    const HalfPair pair = __floats2bfloat162_rn(low, high);
#endif
    unsigned bits;
    memcpy(&bits, &pair, sizeof(bits));
    return bits;
}

__device__ __forceinline__ float2 widened_pair(unsigned bits) {
#if ELEMENT == FLOAT32 || ELEMENT == FLOAT16
    HalfPair pair;
    memcpy(&pair, &bits, sizeof(bits));
    return __half22float2(pair);
#else
    return {__uint_as_float(bits << 16), __uint_as_float(bits & 0xffff0000u)};
#endif
}
