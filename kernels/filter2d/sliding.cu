// A thread sums RUN neighbouring outputs of one row. For each filter row it reads RUN + FW - 1
// pixels into registers and gets RUN * FW multiply-adds out of them.
#include "async_copy.cuh"
#include "image_rows.cuh"

constexpr int TILE_ROWS = 32 * WARPS_DOWN, TILE_COLUMNS = RUN * WARPS_ACROSS;
constexpr int ROWS = TILE_ROWS + FH - 1, COLUMNS = TILE_COLUMNS + FW - 1;
// Lanes lie down a column, so an odd number of 16-byte words a row keeps them off each other's banks.
constexpr int PITCH = ((COLUMNS + 3) / 4 | 1) * 4;
constexpr int THREADS = TILE_ROWS * WARPS_ACROSS;

__constant__ float weights[FH * FW];

template <int WIDTH>
__global__ void __launch_bounds__(THREADS)
filter(float* __restrict__ out, const float* __restrict__ image, int h, int w) {
    __shared__ __align__(16) float tile[ROWS][PITCH];
    const int top = blockIdx.y * TILE_ROWS, left = blockIdx.x * TILE_COLUMNS;

    // Each thread copies down one column of words. What lies outside feeds no stored output.
    constexpr int WORDS = (COLUMNS + WIDTH - 1) / WIDTH;
    constexpr int ACROSS = WORDS < THREADS ? WORDS : THREADS, DOWN = THREADS / ACROSS;
    const int rows = min(ROWS, h + FH - 1 - top), columns = min(COLUMNS, w + FW - 1 - left);
    if (threadIdx.x < ACROSS * DOWN)
        for (int x = threadIdx.x % ACROSS * WIDTH; x < columns; x += ACROSS * WIDTH)
#pragma unroll 4
            for (int y = threadIdx.x / ACROSS; y < rows; y += DOWN)
                copy_async<WIDTH>(&tile[y][x], row_of(image, top + y, w + FW - 1) + left + x);
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();

    const int y = threadIdx.x % TILE_ROWS, x = threadIdx.x / TILE_ROWS * RUN;
    constexpr int ROWS_UNROLLED = UNROLL;
    float acc[RUN] = {};
#pragma unroll ROWS_UNROLLED
    for (int j = 0; j < FH; ++j) {
        float window[RUN + FW - 1];
        load_shared_run(window, &tile[y + j][x]);
        correlate<FW>(acc, window, weights + j * FW);
    }
    if (top + y < h) store_run<WIDTH>(row_of(out, top + y, w), left + x, w, acc);
}
