// Threads overlap in what they read, and the L1 cache serves the overlap.
#include "async_copy.cuh"
#include "passes.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY)
row_pass(float* __restrict__ out, const float* __restrict__ image, const float* row, int h, int w,
         ReadAhead ahead) {
    ahead.fetch(image);
    const int x = (blockIdx.x * BX + threadIdx.x) * RUN;
    const int top = (blockIdx.y * BY + threadIdx.y) * ROW_ITEMS;
    float sums[ROW_ITEMS][RUN] = {};
    filter_across<WIDTH>(sums, image, top, 1, h - 1, x, w, Weights<FW>(row));
    store_rows<WIDTH>(out, top, x, h, w, sums);
}

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY)
column_pass(float* __restrict__ out, const float* __restrict__ image, const float* column, int h,
            int w, ReadAhead ahead) {
    ahead.fetch(image);
    const int x = (blockIdx.x * BX + threadIdx.x) * RUN;
    const int top = (blockIdx.y * BY + threadIdx.y) * COLUMN_ITEMS;
    float sums[COLUMN_ITEMS][RUN] = {};
#if STAGED
    constexpr int ROWS = BY * COLUMN_ITEMS + FH - 1;
    __shared__ __align__(16) float tile[ROWS][BX * RUN];
#pragma unroll
    for (int first = 0; first < ROWS; first += BY) {
        const int y = first + threadIdx.y;
        const float* row = row_of(image, min(blockIdx.y * BY * COLUMN_ITEMS + y, h + FH - 2), w);
#pragma unroll
        for (int i = 0; i < RUN; i += WIDTH)
            if (first + BY <= ROWS || y < ROWS)
                copy_async<WIDTH>(&tile[y][threadIdx.x * RUN + i], row + min(x + i, w - WIDTH));
    }
    commit_copies();
    const Weights<FH> weights(column);
    wait_for_copies<0>();
    __syncthreads();
    filter_down(sums, weights, [&](float (&pixels)[RUN], int j) {
        load_shared_run(pixels, &tile[threadIdx.y * COLUMN_ITEMS + j][threadIdx.x * RUN]);
    });
#else
    filter_down(sums, Weights<FH>(column), [&](float (&pixels)[RUN], int j) {
        load_run<WIDTH>(pixels, row_of(image, min(top + j, h + FH - 2), w), x, w);
    });
#endif
    store_rows<WIDTH>(out, top, x, h, w, sums);
}
