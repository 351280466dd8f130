#include "hits.cuh"

__global__ void fill_table(unsigned char* __restrict__ table, int* __restrict__ forward,
                           const float* __restrict__ values, const float2* __restrict__ box, int n,
                           int window) {
    const Hits hits{values, n};
    const int i = global_thread();
    if (i >= n) return;
    const float4 hit = hits[i];
    const int later =
        neighbours_in_reach<1>(hits, i, min(window, n - 1 - i), reach_of<Quadratic>(hit, box));
    int links = 0;
#pragma unroll 4
    for (int j = 0; j < later; ++j) {
        if (!linked<Quadratic>(hit, hits[i + j + 1])) continue;
        table[j * hits.n + i] = 1;
        ++links;
    }
    forward[i] = links;
}
