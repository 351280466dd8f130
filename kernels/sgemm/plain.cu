// A block steps through k with a tile of each operand in shared memory.
#include "image_rows.cuh"

constexpr int TILE_M = BY * TY, TILE_N = BX * TX, TILE_K = BX;
static_assert(TILE_M == TILE_K);

__global__ void __launch_bounds__(BX * BY)
multiply(float* c, const float* a, const float* b, int m, int n, int k) {
    __shared__ float a_tile[TILE_M][TILE_K], b_tile[TILE_K][TILE_N];
    const int top = blockIdx.y * TILE_M, left = blockIdx.x * TILE_N;
    const auto element = [](const float* matrix, int row, int column, int rows, int columns) {
        return row < rows && column < columns ? row_of(matrix, row, columns)[column] : 0.0f;
    };

    float acc[TY][TX] = {};
    for (int done = 0; done < k; done += TILE_K) {
        __syncthreads();
#pragma unroll
        for (int i = 0; i < TY; ++i) {
            const int y = threadIdx.y + i * BY;
            a_tile[y][threadIdx.x] = element(a, top + y, done + threadIdx.x, m, k);
#pragma unroll
            for (int j = 0; j < TX; ++j) {
                const int x = threadIdx.x + j * BX;
                b_tile[y][x] = element(b, done + y, left + x, k, n);
            }
        }
        __syncthreads();
#pragma unroll 8
        for (int step = 0; step < TILE_K; ++step)
#pragma unroll
            for (int i = 0; i < TY; ++i)
#pragma unroll
                for (int j = 0; j < TX; ++j)
                    acc[i][j] +=
                        a_tile[threadIdx.y + i * BY][step] * b_tile[step][threadIdx.x + j * BX];
    }

#pragma unroll
    for (int i = 0; i < TY; ++i)
#pragma unroll
        for (int j = 0; j < TX; ++j) {
            const int row = top + threadIdx.y + i * BY, column = left + threadIdx.x + j * BX;
            if (row < m && column < n) row_of(c, row, n)[column] = acc[i][j];
        }
}
