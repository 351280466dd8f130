#include "../rowwise/plain.cuh"
#include "row_loss.cuh"

__global__ void row_losses(float* losses, float* lse, const Element* x, const long long* t,
                           long long ignore_index, long long length) {
    const long long row = blockIdx.x, label = t[row];
    const Exponentials all = row_exponentials(x + row * length, length);
    const float target = target_of(x + row * length, label, length);
    if (threadIdx.x == 0) store_row(losses + row, lse + row, all, target, label == ignore_index);
}
