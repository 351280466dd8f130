// For rows of any length. Each output row's part of a tile starts a little early, at a multiple of
// ALIGN floats in memory, so that no two blocks write to one sector.
#include "image_rows.cuh"
#include "read_ahead.cuh"

constexpr int WARPS = BLOCK / 32, ROWS = TILE_H + ALIGN;
static_assert(ROWS % WARPS == 0 && TILE_W % WARPS == 0 && TILE_H % 32 == 0 && TILE_W % 32 == 0);

__global__ void __launch_bounds__(BLOCK)
transpose(float* __restrict__ out, const float* __restrict__ x, int h, int w, ReadAhead ahead) {
    __shared__ float tile[ROWS][TILE_W + 1];  // an odd pitch spreads a column over the banks
    const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    const int top = blockIdx.y * TILE_H - ALIGN, left = blockIdx.x * TILE_W;
    ahead.fetch(x);

    // Past an edge the nearest element is read again, and is never stored.
    float values[ROWS / WARPS][TILE_W / 32];
#pragma unroll
    for (int i = 0; i < ROWS / WARPS; ++i) {
        const float* row = row_of(x, min(max(top + warp + i * WARPS, 0), h - 1), w);
#pragma unroll
        for (int j = 0; j < TILE_W / 32; ++j)
            values[i][j] = __ldg(row + min(left + lane + j * 32, w - 1));
    }
#pragma unroll
    for (int i = 0; i < ROWS / WARPS; ++i)
#pragma unroll
        for (int j = 0; j < TILE_W / 32; ++j) tile[warp + i * WARPS][lane + j * 32] = values[i][j];
    __syncthreads();

#pragma unroll
    for (int j = 0; j < TILE_W / WARPS; ++j) {
        const int column = warp + j * WARPS;
        const int first = ALIGN - static_cast<unsigned>(left + column) * h % ALIGN + lane;
        float* row = row_of(out, left + column, h) + top + first;
        const unsigned length = left + column < w ? h : 0;
#pragma unroll
        for (int i = 0; i < TILE_H; i += 32) {
            const float value = tile[first + i][column];
            if (static_cast<unsigned>(top + first + i) < length) row[i] = value;
        }
    }
}
