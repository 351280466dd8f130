// The row pass of a tile and its border goes to shared memory, and the column pass reads it there.
#include "passes.cuh"

constexpr int ROWS = BY * COLUMN_ITEMS + FH - 1;

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY)
both_passes(float* __restrict__ out, const float* __restrict__ image, const float* row,
            const float* column, int h, int w, ReadAhead ahead) {
    __shared__ __align__(16) float tile[ROWS][BX * RUN];
    const int x = (blockIdx.x * BX + threadIdx.x) * RUN, top = blockIdx.y * BY * COLUMN_ITEMS;
    ahead.fetch(image);

    const Weights<FW> across(row);
#pragma unroll 1
    for (int first = threadIdx.y; first < ROWS; first += BY * ROW_ITEMS) {
        float sums[ROW_ITEMS][RUN] = {};
        filter_across<WIDTH>(sums, image, top + first, BY, h + FH - 2, x, w, across);
#pragma unroll
        for (int y = 0; y < ROW_ITEMS; ++y)
            if (first + y * BY < ROWS)
                store_run<RUN>(tile[first + y * BY], threadIdx.x * RUN, BX * RUN, sums[y]);
    }
    const Weights<FH> down(column);
    __syncthreads();

    const int first = threadIdx.y * COLUMN_ITEMS;
    float sums[COLUMN_ITEMS][RUN] = {};
    filter_down(sums, down, [&](float (&pixels)[RUN], int j) {
        load_shared_run(pixels, &tile[first + j][threadIdx.x * RUN]);
    });
    store_rows<WIDTH>(out, top + first, x, h, w, sums);
}
