// Both passes for a thread that owns four neighbouring columns. FH and FW count the taps.
#pragma once
#include "image_rows.cuh"
#include "read_ahead.cuh"

constexpr int RUN = 4;

template <int TAPS>
struct Weights {
    float values[TAPS];
    __device__ explicit Weights(const float* source) { load_run<1>(values, source, 0, TAPS); }
};

// Rows `top`, `top + step` and so on. Those past `last` repeat it, so that no load waits on a branch.
template <int WIDTH, int COUNT>
__device__ __forceinline__ void filter_across(float (&sums)[COUNT][RUN], const float* image, int top,
                                              int step, int last, int x, int w,
                                              const Weights<FW>& weights) {
    float windows[COUNT][RUN + FW - 1];
#pragma unroll
    for (int y = 0; y < COUNT; ++y) {
        const float* row = row_of(image, min(top + y * step, last), w + FW - 1);
        load_run<WIDTH>(windows[y], row, x, w + FW - 1);
    }
#pragma unroll
    for (int y = 0; y < COUNT; ++y) correlate<FW>(sums[y], windows[y], weights.values);
}

// `load(pixels, j)` fetches the j-th of COUNT + FH - 1 rows; each is used for all outputs it feeds.
template <int COUNT, typename Load>
__device__ __forceinline__ void filter_down(float (&sums)[COUNT][RUN], const Weights<FH>& weights,
                                            Load load) {
#pragma unroll
    for (int j = 0; j < COUNT + FH - 1; ++j) {
        float pixels[RUN];
        load(pixels, j);
#pragma unroll
        for (int y = 0; y < COUNT; ++y)
            if (0 <= j - y && j - y < FH) correlate<1>(sums[y], pixels, &weights.values[j - y]);
    }
}

template <int WIDTH, int COUNT>
__device__ __forceinline__ void store_rows(float* out, int top, int x, int h, int w,
                                           const float (&sums)[COUNT][RUN]) {
#pragma unroll
    for (int y = 0; y < COUNT; ++y)
        if (top + y < h) store_run<WIDTH>(row_of(out, top + y, w), x, w, sums[y]);
}
