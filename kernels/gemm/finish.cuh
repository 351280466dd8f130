// What becomes of a finished sum: act(scale * sum + bias). `Product.define` chooses the parts.
#pragma once

#include "tensor.cuh"

enum Scaling { UNSCALED, ONE_SCALE, ROW_AND_COLUMN_SCALES };
enum Activation { IDENTITY, RELU, GELU };

constexpr bool SCALES_COLUMNS = SCALING == ROW_AND_COLUMN_SCALES;
static_assert(!(SCALES_COLUMNS && BIASED), "a column has one number");

// Both keep a NaN.
__device__ __forceinline__ float activated(float value) {
    if constexpr (ACTIVATION == RELU) {
#if __CUDA_ARCH__ >= 800
        asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(value));
#else
        value = value < 0 ? 0 : value;
#endif
    } else if constexpr (ACTIVATION == GELU) {
        // 1 + tanh(u) is 2 / (1 + exp(-2 u)), which does not cancel where u is far below zero.
        constexpr float LINEAR = -2 * 0.7978845608f * 1.442695041f, CUBIC = 0.044715f * LINEAR;
        float power = value * fmaf(value * value, CUBIC, LINEAR);
        asm("ex2.approx.ftz.f32 %0, %0; add.f32 %0, %0, 0f3F800000; rcp.approx.ftz.f32 %0, %0;"
            : "+f"(power));
        value *= power;
    }
    return value;
}

// Positions past the output are allowed, and read its last row or column.
struct Finish {
    const float *scales, *column_scales;
    const Half* bias;
    int last_row, last_column;
    float scale;

    __device__ Finish(const float* scales, const float* column_scales, const Half* bias,
                      const Extents& out)
        : scales(scales), column_scales(column_scales), bias(bias), last_row(out.rows - 1),
          last_column(out.columns - 1), scale(SCALING == ONE_SCALE ? *scales : 1) {}

    __device__ float of_row(int m) const {
        return SCALES_COLUMNS ? __ldg(scales + min(m, last_row)) : scale;
    }
    // Its scale or its bias.
    __device__ float of_column(int n) const {
        n = min(n, last_column);
        return SCALES_COLUMNS ? __ldg(column_scales + n) : BIASED ? float(__ldg(bias + n)) : 0;
    }
    static __device__ float apply(float sum, float of_row, float of_column) {
        if constexpr (SCALING != UNSCALED) sum *= of_row;
        if constexpr (SCALES_COLUMNS) sum *= of_column;
        if constexpr (BIASED) sum += of_column;
        return activated(sum);
    }
    __device__ float operator()(float sum, int m, int n) const {
        return apply(sum, of_row(m), of_column(n));
    }
};
