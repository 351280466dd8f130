// Threads overlap in what they read, and the L1 cache serves the overlap. Rows past the last one
// repeat it, so that no load waits on a branch.
#include "passes.cuh"
#include "read_ahead.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY, ROW_ITEMS == 1 ? 2048 / (BX * BY) : 1)
row_pass(float* __restrict__ out, const float* __restrict__ image, const float* row,
         const float* factor, int h, int w, ReadAhead ahead) {
    const int x = (blockIdx.x * BX + threadIdx.x) * RUN;
    const int top = (blockIdx.y * BY + threadIdx.y) * ROW_ITEMS;
    ahead.fetch(image);
    float windows[ROW_ITEMS][RUN + FW - 1], acc[ROW_ITEMS][RUN] = {};
#pragma unroll
    for (int y = 0; y < ROW_ITEMS; ++y)
        load_run<WIDTH>(windows[y], row_of(image, min(top + y, h - 1), w + FW - 1), x, w + FW - 1);
    const Weights<FW> weights(row);
    const float tap = FH == 1 ? __ldg(factor) : 1;
#pragma unroll
    for (int y = 0; y < ROW_ITEMS; ++y) correlate<FW>(acc[y], windows[y], weights.values);
#pragma unroll
    for (int i = 0; i < ROW_ITEMS * RUN; ++i) acc[i / RUN][i % RUN] *= tap;
    store_rows<WIDTH>(out, top, x, h, w, acc);
}

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY)
column_pass(float* __restrict__ out, const float* __restrict__ image, const float* column,
            const float* factor, int h, int w, ReadAhead ahead) {
    const int x = (blockIdx.x * BX + threadIdx.x) * RUN;
    const int top = (blockIdx.y * BY + threadIdx.y) * COLUMN_ITEMS;
    ahead.fetch(image);
    float acc[COLUMN_ITEMS][RUN] = {};
    filter_down(acc, Weights<FH>(column).after(factor), [&](float (&pixels)[RUN], int j) {
        load_run<WIDTH>(pixels, row_of(image, min(top + j, h + FH - 2), w), x, w);
    });
    store_rows<WIDTH>(out, top, x, h, w, acc);
}
