#include "hits.cuh"

constexpr int UNROLLED = UNROLL;

__global__ void __launch_bounds__(BLOCK)
fill_table(unsigned char* table, int* forward, const float* values, int n, int window) {
    extern __shared__ float4 staged[];
    const Hits hits{values, n};
    const int first = blockIdx.x * BLOCK * ITEMS;
    const float4 never_linked = make_float4(0, 0, 0, 3e38f);
    for (int k = threadIdx.x; k < BLOCK * ITEMS + window; k += BLOCK)
        staged[k] = first + k < n ? hits[first + k] : never_linked;
    __syncthreads();

    float4 own[ITEMS];
    int links[ITEMS] = {};
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) own[item] = staged[threadIdx.x + item * BLOCK];
#pragma unroll UNROLLED
    for (int j = 0; j < window; ++j) {
#pragma unroll
        for (int item = 0; item < ITEMS; ++item) {
            const int k = threadIdx.x + item * BLOCK;
            if (!linked<Quadratic>(own[item], staged[k + j + 1])) continue;
            table[j * hits.n + first + k] = 1;
            ++links[item];
        }
    }
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const int i = first + threadIdx.x + item * BLOCK;
        if (i < n) forward[i] = links[item];
    }
}
