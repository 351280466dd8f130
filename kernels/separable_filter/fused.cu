// A tile and its border are copied to shared memory all at once. The row pass works there in
// place, and the column pass reads its result.
#include "async_copy.cuh"
#include "passes.cuh"

constexpr int ROWS = BY * ITEMS + FH - 1, COLUMNS = BX * RUN + FW - 1;
constexpr int PITCH = (COLUMNS + RUN - 1) / RUN * RUN;
static_assert(32 % BX == 0, "a row of the tile belongs to one warp");

using Tile = float[ROWS][PITCH];

// Past an edge the last pixels are read again, and feed no stored output.
template <int WIDTH>
__device__ __forceinline__ void copy_tile(Tile& tile, const float* image, int top, int left, int h,
                                          int w) {
#pragma unroll 1
    for (int x = threadIdx.x * WIDTH; x < COLUMNS; x += BX * WIDTH) {
        const float* column = image + min(left + x, w + FW - 1 - WIDTH);
#pragma unroll
        for (int first = 0; first < ROWS; first += BY) {
            const int y = first + threadIdx.y;
            if (first + BY <= ROWS || y < ROWS)
                copy_async<WIDTH>(&tile[y][x], row_of(column, min(top + y, h + FH - 2), w + FW - 1));
        }
    }
    commit_copies();
}

__device__ __forceinline__ void filter_rows(Tile& tile, const Weights<FW>& weights) {
#pragma unroll 2
    for (int first = 0; first < ROWS; first += BY) {
        const int y = first + threadIdx.y;
        const bool inside = ROWS % BY == 0 || y < ROWS;
        float window[RUN + FW - 1] = {}, acc[RUN] = {};
        if (inside) load_shared_run(window, &tile[y][threadIdx.x * RUN]);
        correlate<FW>(acc, window, weights.values);
        __syncwarp();
        if (inside) store_run<RUN>(&tile[y][threadIdx.x * RUN], 0, RUN, acc);
    }
}

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY, 1024 / (BX * BY))
both_passes(float* __restrict__ out, const float* __restrict__ image, const float* row,
            const float* column, int h, int w) {
    __shared__ __align__(16) Tile tile;
    const int top = blockIdx.y * BY * ITEMS, left = blockIdx.x * BX * RUN;
    copy_tile<WIDTH>(tile, image, top, left, h, w);
    const Weights<FW> across(row);
    wait_for_copies<0>();
    __syncthreads();
    if (FW > 1) filter_rows(tile, across);
    const Weights<FH> down = Weights<FH>(column).after(row);
    if (FW > 1) __syncthreads();

    const int first = threadIdx.y * ITEMS;
    float acc[ITEMS][RUN] = {};
    filter_down(acc, down, [&](float (&pixels)[RUN], int j) {
        load_shared_run(pixels, &tile[first + j][threadIdx.x * RUN]);
    });
    store_rows<WIDTH>(out, top + first, left + threadIdx.x * RUN, h, w, acc);
}
