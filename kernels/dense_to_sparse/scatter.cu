#include "hit_table.cuh"
#include "segments.cuh"

// Fills each segment in arbitrary order. `taken` starts at zero, and wraps back to it.
__global__ void __launch_bounds__(BLOCK)
scatter(int* __restrict__ rows, int* __restrict__ partners, unsigned* __restrict__ taken,
        const unsigned char* __restrict__ table, const int* __restrict__ ends, long long n,
        long long size) {
    // Links crowd into the first rows. Consecutive blocks take distant stripes of the table, so
    // that the few that wait for atomics run beside many that only read.
    const long long tile = blockIdx.x % STRIPES * (gridDim.x / STRIPES) + blockIdx.x / STRIPES;
    constexpr int STRIDE = BLOCK * PACKED;
    const long long first = tile * STRIDE * LOADS + threadIdx.x * PACKED;
    Packed entries[LOADS];
    load_entries(entries, table, size, first, STRIDE);

    const auto claim = [&](int hit) {
        const int start = segment_start(ends, hit);
        return start + atomicInc(taken + hit, ends[hit] - start - 1);
    };
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
        for_each_nonzero(entries[k], [&](int position, int) {
            const long long at = first + k * STRIDE + position;
            const int earlier = at % n, later = earlier + at / n + 1;
            const int of_earlier = claim(earlier), of_later = claim(later);
            rows[of_earlier] = partners[of_later] = earlier;
            rows[of_later] = partners[of_earlier] = later;
        });
    }
}

// A partner's place is the number of smaller ones in its segment.
__global__ void order(int* __restrict__ columns, const int* __restrict__ rows,
                      const int* __restrict__ partners, const int* __restrict__ ends, int count) {
    const long long entry = global_thread();
    if (entry >= count) return;
    const int hit = rows[entry], partner = partners[entry];
    const int start = segment_start(ends, hit), end = ends[hit];
    int place = start;
    for (int k = start; k < end; ++k) place += partners[k] < partner;
    columns[place] = partner;
}
