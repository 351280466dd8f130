#include "hits.cuh"
#include "scan.cuh"

// In ascending order. With a bounding box, neighbours that are out of reach are not tested.
template <typename Test, typename Visit>
__device__ __forceinline__ void for_each_partner(const Hits& hits, const float2* box, int i,
                                                 int window, Visit visit) {
    const float4 hit = hits[i];
    int earlier = min(window, i), later = min(window, static_cast<int>(hits.n) - 1 - i);
    if (box) {
        const float reach = reach_of<Test>(hit, box);
        earlier = neighbours_in_reach<-1>(hits, i, earlier, reach);
        later = neighbours_in_reach<1>(hits, i, later, reach);
    }
#pragma unroll 4
    for (int k = i - earlier; k <= i + later; ++k)
        if (linked<Test>(hit, hits[k]) && k != i) visit(k);
}

// Leaves `ends` relative to the start of the block.
template <typename Test>
__global__ void count(int* degrees, int* ends, int* totals, const float* __restrict__ hits,
                      const float2* __restrict__ box, int n, int window) {
    const int i = global_thread();
    int degree = 0;
    if (i < n) for_each_partner<Test>({hits, n}, box, i, window, [&](int) { ++degree; });
    const int end = block_inclusive_sum(degree);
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

template <typename Test>
__global__ void fill(int* __restrict__ rows, int* __restrict__ columns, int* ends,
                     const int* degrees, const int* block_starts, int counted_together,
                     const float* __restrict__ hits, const float2* __restrict__ box, int n,
                     int window) {
    const int i = global_thread();
    if (i >= n) return;
    ends[i] += block_starts[i / counted_together];
    int position = ends[i] - degrees[i];
    for_each_partner<Test>({hits, n}, box, i, window, [&](int partner) {
        rows[position] = i;
        columns[position++] = partner;
    });
}
