#include "image_rows.cuh"

__global__ void transpose(float* out, const float* x, int h, int w) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < h && column < w) row_of(out, column, h)[row] = row_of(x, row, w)[column];
}
