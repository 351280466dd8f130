// A block copies its part of the image, with the border, into shared memory.
#include "image_rows.cuh"

__constant__ float weights[WEIGHTS];

template <int FH, int FW, int ITEMS_ACROSS, int ITEMS_DOWN>
__global__ void __launch_bounds__(BX * BY) filter(float* out, const float* image, int h, int w) {
    constexpr int ROWS = BY * ITEMS_DOWN + FH - 1;
    constexpr int COLUMNS = BX * ITEMS_ACROSS + FW - 1;
    // A warp that spans two rows meets no bank twice if the pitch is BX modulo 32.
    constexpr int PITCH = PADDING ? COLUMNS + ((BX - COLUMNS) & 31) : COLUMNS;
    __shared__ float tile[ROWS][PITCH];

    const int top = blockIdx.y * BY * ITEMS_DOWN, left = blockIdx.x * BX * ITEMS_ACROSS;
    for (int y = threadIdx.y; y < ROWS && top + y < h + FH - 1; y += BY) {
        const float* row = row_of(image, top + y, w + FW - 1) + left;
        for (int x = threadIdx.x; x < COLUMNS && left + x < w + FW - 1; x += BX)
            tile[y][x] = READ_ONLY ? __ldg(row + x) : __ldca(row + x);
    }
    __syncthreads();

    float acc[ITEMS_DOWN][ITEMS_ACROSS] = {};
    for (int j = 0; j < FH; ++j)
#pragma unroll
        for (int i = 0; i < FW; ++i)
#pragma unroll
            for (int y = 0; y < ITEMS_DOWN; ++y)
#pragma unroll
                for (int x = 0; x < ITEMS_ACROSS; ++x)
                    acc[y][x] += tile[threadIdx.y * ITEMS_DOWN + y + j][threadIdx.x + x * BX + i] *
                                 weights[j * FW + i];

#pragma unroll
    for (int y = 0; y < ITEMS_DOWN; ++y)
#pragma unroll
        for (int x = 0; x < ITEMS_ACROSS; ++x) {
            const int row = top + threadIdx.y * ITEMS_DOWN + y, column = left + threadIdx.x + x * BX;
            if (row < h && column < w) row_of(out, row, w)[column] = acc[y][x];
        }
}
