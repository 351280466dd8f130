#include "scan.cuh"
#include "vector.cuh"

// `sums` may be `values`.
__global__ void scan_blocks(int* sums, int* carries, const int* values, long long n) {
    const long long i = global_thread();
    const int sum = block_inclusive_sum(i < n ? values[i] : 0);
    if (i < n) sums[i] = sum;
    if (threadIdx.x == blockDim.x - 1) carries[blockIdx.x] = sum;
}

__global__ void add_carries(int* sums, const int* summed_carries, long long n) {
    const long long i = global_thread();
    if (blockIdx.x > 0 && i < n) sums[i] += summed_carries[blockIdx.x - 1];
}
