#include "passes.cuh"

constexpr int NEAR = 16;  // bit b of a hit's mask is for the hit b - NEAR places later
constexpr int CAPACITY = 10 * BLOCK;  // staged links; any others go straight to memory

template <typename Test, typename Visit>
__device__ __forceinline__ void for_each_partner_in_reach(const Hits& hits, const float2* box, int i,
                                                          int window, Visit visit) {
    const float reach = reach_of<Test>(hits[i], box);
    const int last = hits.n - 1;
    for_each_partner<Test>(hits, i, neighbours_in_reach<-1>(hits, i, min(window, i), reach),
                           neighbours_in_reach<1>(hits, i, min(window, last - i), reach), visit);
}

template <typename Test>
__global__ void __launch_bounds__(BLOCK)
count(int* degrees, int* ends, int* totals, unsigned* masks, const float* __restrict__ hits,
      const float2* __restrict__ box, int n, int window) {
    const int i = global_thread();
    int degree = 0;
    if (i < n) {
        unsigned mask = 0;
        for_each_partner_in_reach<Test>({hits, n}, box, i, window, [&](int partner) {
            ++degree;
            mask |= __funnelshift_lc(0, 1, partner - i + NEAR);  // 0 if that is no bit
        });
        masks[i] = mask;
    }
    record_degree(degrees, ends, totals, n, degree);
}

template <typename Test>
__global__ void __launch_bounds__(BLOCK)
fill(int* __restrict__ rows, int* __restrict__ columns, const int* degrees, int* ends,
     const int* block_starts, const unsigned* masks, const float* __restrict__ hits,
     const float2* __restrict__ box, int n, int window) {
    __shared__ int2 staged[CAPACITY];
    __shared__ int block_links;
    const int i = global_thread(), start = block_starts[blockIdx.x];
    const auto store = [&](int position, int2 link) {
        rows[start + position] = link.x;
        columns[start + position] = link.y;
    };

    if (i < n) {
        const int degree = degrees[i], end = ends[i];
        unsigned mask = masks[i];
        ends[i] = start + end;
        if (threadIdx.x == BLOCK - 1 || i == n - 1) block_links = end;

        int position = end - degree;
        const auto append = [&](int partner) {
            if (position < CAPACITY) staged[position] = make_int2(i, partner);
            else store(position, make_int2(i, partner));
            ++position;
        };
        if (__popc(mask) < degree) for_each_partner_in_reach<Test>({hits, n}, box, i, window, append);
        else for (; mask != 0; mask &= mask - 1) append(i - NEAR + __ffs(mask) - 1);
    }
    __syncthreads();
    for (int k = threadIdx.x; k < min(block_links, CAPACITY); k += BLOCK) store(k, staged[k]);
}
