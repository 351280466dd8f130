#include "offsets.cuh"
#include "reduce.cuh"
#include "vector.cuh"

template <typename T>
__device__ __forceinline__ T read(const T* address) {
    return READ_ONLY ? __ldg(address) : *address;
}

__global__ void multiply(float* y, const int* ptr, const unsigned* col, const float* val,
                         const float* x, const unsigned char* faults, int rows, unsigned x_size) {
    if (refuses_offsets(faults, y, rows)) return;
    const long long row = global_thread() / ROW_THREADS;
    if (row >= rows) return;
    const int lane = threadIdx.x % ROW_THREADS;
    const unsigned end = ptr[row + 1];
    float sum = 0;
    for (unsigned k = ptr[row] + lane; k < end; k += ROW_THREADS) {
        const unsigned column = read(col + k);
        sum += read(val + k) * (column < x_size ? read(x + column) : nanf(""));
    }
    sum = warp_sum<ROW_THREADS>(sum);
    if (lane == 0) y[row] = sum;
}
