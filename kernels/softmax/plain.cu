#include "../rowwise/plain.cuh"

__global__ void softmax(Element* y, const Element* x, long long length) {
    x += blockIdx.x * length, y += blockIdx.x * length;
    const Exponentials row = row_exponentials(x, length);
    fill_row(y, length, [&](long long i) { return expf(float(x[i]) - row.largest) / row.sum; });
}
