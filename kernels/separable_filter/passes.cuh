// For a thread that owns four neighbouring columns. FH and FW count the taps.
#pragma once
#include "image_rows.cuh"

constexpr int RUN = 4;

template <int TAPS>
struct Weights {
    float values[TAPS];

    __device__ explicit Weights(const float* source) {
        constexpr int WHOLE = TAPS / RUN * RUN;
        load_run<RUN>(values, source, 0, WHOLE);
#pragma unroll
        for (int i = WHOLE; i < TAPS; ++i) values[i] = __ldg(source + i);
    }

    // A row filter of a single tap needs no pass of its own.
    __device__ Weights after(const float* row) const {
        Weights scaled = *this;
#pragma unroll
        for (int i = 0; i < TAPS; ++i) scaled.values[i] *= FW == 1 ? __ldg(row) : 1;
        return scaled;
    }
};

// `load(pixels, j)` fetches the j-th of COUNT + FH - 1 rows; each is used for all outputs it feeds.
template <int COUNT, typename Load>
__device__ __forceinline__ void filter_down(float (&acc)[COUNT][RUN], const Weights<FH>& weights,
                                            Load load) {
#pragma unroll
    for (int j = 0; j < COUNT + FH - 1; ++j) {
        float pixels[RUN];
        load(pixels, j);
#pragma unroll
        for (int y = 0; y < COUNT; ++y)
            if (0 <= j - y && j - y < FH) correlate<1>(acc[y], pixels, &weights.values[j - y]);
    }
}

template <int WIDTH, int COUNT>
__device__ __forceinline__ void store_rows(float* out, int top, int x, int h, int w,
                                           const float (&acc)[COUNT][RUN]) {
#pragma unroll
    for (int y = 0; y < COUNT; ++y)
        if (top + y < h) store_run<WIDTH>(row_of(out, top + y, w), x, w, acc[y]);
}
