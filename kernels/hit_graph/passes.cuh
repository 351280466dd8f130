// The search for partners, and the prefix sum between counting them and listing them.
#pragma once
#include "hits.cuh"
#include "scan.cuh"

// In ascending order, among so many hits before and after hit i.
template <typename Test, typename Visit>
__device__ __forceinline__ void for_each_partner(const Hits& hits, int i, int earlier, int later,
                                                 Visit visit) {
    const float4 hit = hits[i];
#pragma unroll 4
    for (int k = i - earlier; k <= i + later; ++k)
        if (linked<Test>(hit, hits[k]) && k != i) visit(k);
}

// The whole block calls this. It leaves `ends` relative to the start of the block.
__device__ __forceinline__ void record_degree(int* degrees, int* ends, int* totals, int n, int degree) {
    const int i = global_thread(), end = block_inclusive_sum(degree);
    if (threadIdx.x == blockDim.x - 1) totals[blockIdx.x] = end;
    if (i >= n) return;
    degrees[i] = degree;
    ends[i] = end;
}

// One block replaces each total with the sum of those before it.
__global__ void sum_earlier_totals(int* totals, int count) {
    const int share = (count + blockDim.x - 1) / blockDim.x;
    const int first = threadIdx.x * share, end = min(first + share, count);
    int own = 0;
    for (int k = first; k < end; ++k) own += totals[k];
    int sum = block_inclusive_sum(own);
    for (int k = end - 1; k >= first; --k) totals[k] = sum -= totals[k];
}
