// Threads overlap in what they read, and the L1 cache serves the overlap.
#include "passes.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY)
row_pass(float* __restrict__ out, const float* __restrict__ image, const float* row, int h, int w) {
    const int x = (blockIdx.x * BX + threadIdx.x) * RUN;
    const int top = (blockIdx.y * BY + threadIdx.y) * ROW_ITEMS;
    float sums[ROW_ITEMS][RUN] = {};
    filter_across<WIDTH>(sums, image, top, 1, h - 1, x, w, Weights<FW>(row));
    store_rows<WIDTH>(out, top, x, h, w, sums);
}

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY)
column_pass(float* __restrict__ out, const float* __restrict__ image, const float* column, int h,
            int w) {
    const int x = (blockIdx.x * BX + threadIdx.x) * RUN;
    const int top = (blockIdx.y * BY + threadIdx.y) * COLUMN_ITEMS;
    float sums[COLUMN_ITEMS][RUN] = {};
    filter_down(sums, Weights<FH>(column), [&](float (&pixels)[RUN], int j) {
        load_run<WIDTH>(pixels, row_of(image, min(top + j, h + FH - 2), w), x, w);
    });
    store_rows<WIDTH>(out, top, x, h, w, sums);
}
