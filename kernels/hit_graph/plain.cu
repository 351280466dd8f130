#include "passes.cuh"

template <typename Test>
__global__ void count(int* degrees, int* ends, int* totals, const float* __restrict__ hits, int n,
                      int window) {
    const int i = global_thread();
    int degree = 0;
    if (i < n)
        for_each_partner<Test>({hits, n}, i, min(window, i), min(window, n - 1 - i),
                               [&](int) { ++degree; });
    record_degree(degrees, ends, totals, n, degree);
}

template <typename Test>
__global__ void fill(int* __restrict__ rows, int* __restrict__ columns, int counted_together,
                     const int* degrees, int* ends, const int* block_starts,
                     const float* __restrict__ hits, int n, int window) {
    const int i = global_thread();
    if (i >= n) return;
    ends[i] += block_starts[i / counted_together];
    int position = ends[i] - degrees[i];
    for_each_partner<Test>({hits, n}, i, min(window, i), min(window, n - 1 - i), [&](int partner) {
        rows[position] = i;
        columns[position++] = partner;
    });
}
