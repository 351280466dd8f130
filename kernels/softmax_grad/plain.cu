#include "../rowwise/plain.cuh"

__global__ void softmax_grad(Element* dx, const Element* y, const Element* g, long long length) {
    dx += blockIdx.x * length, y += blockIdx.x * length, g += blockIdx.x * length;
    const float dot = row_sum(length, [&](long long i) { return float(g[i]) * float(y[i]); });
    fill_row(dx, length, [&](long long i) { return float(y[i]) * (float(g[i]) - dot); });
}
