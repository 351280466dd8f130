#include "loss/finish.cuh"
#include "loss/row_sums.cuh"

__global__ void row_losses(float* losses, const float* a, const float* b, const float* y,
                           long long length, float margin) {
    const long long row = blockIdx.x;
    RowSums sums;
    for (long long i = row * length + threadIdx.x; i < (row + 1) * length; i += blockDim.x)
        sums.add(a[i], b[i]);
    sums = sums.over_block();
    if (threadIdx.x == 0) losses[row] = sums.loss(y[row], margin);
}
