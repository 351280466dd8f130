#include "../rowwise/plain.cuh"
#include "slopes.cuh"

__global__ void input_gradient(Element* dx, float* r, const Element* x, const Element* w,
                               const Element* g, float epsilon, long long length) {
    dx += blockIdx.x * length, x += blockIdx.x * length, g += blockIdx.x * length;
    const auto gw = [&](long long i) { return float(g[i]) * float(w[i]); };
    const float squares = row_sum(length, [&](long long i) { return float(x[i]) * float(x[i]); });
    const float dot = row_sum(length, [&](long long i) { return gw(i) * float(x[i]); });
    const Slopes slopes(squares, dot, length, epsilon);
    fill_row(dx, length, [&](long long i) { return slopes.dx(gw(i), slopes.r * float(x[i])); });
    if (threadIdx.x == 0) r[blockIdx.x] = slopes.r;
}

// A thread for each column, and each row of the grid for a share of the rows.
__global__ void weight_partials(float* partials, const float* r, const Element* x, const Element* g,
                                long long rows, long long length) {
    const long long column = global_thread();
    if (column >= length) return;
    double sum = 0;
#pragma unroll 4
    for (long long row = blockIdx.y; row < rows; row += gridDim.y)
        sum += float(g[row * length + column]) * (r[row] * float(x[row * length + column]));
    partials[blockIdx.y * length + column] = sum;
}
