#include "image_rows.cuh"

constexpr int SIDE = BX * TX;
static_assert(SIDE == BY * TY);

__global__ void __launch_bounds__(BX * BY)
transpose(float* __restrict__ out, const float* __restrict__ x, int h, int w) {
    __shared__ float tile[SIDE][SIDE + 1];  // an odd pitch spreads a column over the banks
    const int top = blockIdx.y * SIDE, left = blockIdx.x * SIDE;
#pragma unroll
    for (int item = 0; item < TX * TY; ++item) {
        const int i = threadIdx.y + item / TX * BY, j = threadIdx.x + item % TX * BX;
        tile[i][j] = top + i < h && left + j < w ? row_of(x, top + i, w)[left + j] : 0;
    }
    __syncthreads();
#pragma unroll
    for (int item = 0; item < TX * TY; ++item) {
        const int j = threadIdx.y + item / TX * BY, i = threadIdx.x + item % TX * BX;
        if (top + i < h && left + j < w) row_of(out, left + j, h)[top + i] = tile[i][j];
    }
}
