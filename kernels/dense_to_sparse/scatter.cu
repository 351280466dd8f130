#include "hit_table.cuh"
#include "segments.cuh"

// Fills each segment in arbitrary order, from its end. `taken` starts at zero.
__global__ void __launch_bounds__(BLOCK)
scatter(int* __restrict__ rows, int* __restrict__ partners, int* __restrict__ taken,
        const unsigned char* __restrict__ table, const int* __restrict__ ends, unsigned n,
        long long size, unsigned room) {
    // Links crowd into the first rows. Consecutive blocks take distant stripes of the table, so
    // that the few that wait for atomics run beside many that only read.
    const long long tile = blockIdx.x % STRIPES * (gridDim.x / STRIPES) + blockIdx.x / STRIPES;
    constexpr int STRIDE = BLOCK * PACKED;
    const long long first = tile * STRIDE * LOADS + threadIdx.x * PACKED;
    Packed entries[LOADS];
    load_entries(entries, table, size, first, STRIDE);

    unsigned long long links = 0;  // a bit for each entry
#pragma unroll
    for (int k = 0; k < LOADS; ++k)
#pragma unroll
        for (int word = 0; word < PACKED / 4; ++word)  // the product gathers four bytes' low bits
            links |= 1ull * (entries[k][word] * 0x10204080u >> 28) << (k * PACKED + 4 * word);
    if (links == 0) return;

    const unsigned first_row = first / n, first_column = first % n;
    while (links != 0) {
        int2 hits[TOGETHER], places[TOGETHER];  // several, so that their atomics overlap
        const int count = __popcll(links);
#pragma unroll
        for (int k = 0; k < TOGETHER; ++k) {
            if (k >= count) break;
            const int bit = __ffsll(links) - 1;
            links &= links - 1;
            const unsigned at = first_column + bit / PACKED * STRIDE + bit % PACKED;
            hits[k] = make_int2(at % n, at % n + first_row + at / n + 1);
            hits[k].y = min(hits[k].y, n - 1);  // a faulty table links a hit beyond the last
            places[k] = make_int2(atomicAdd(taken + hits[k].x, 1), atomicAdd(taken + hits[k].y, 1));
        }
#pragma unroll
        for (int k = 0; k < TOGETHER; ++k) {
            if (k >= count) break;
            places[k] = make_int2(ends[hits[k].x] - 1 - places[k].x, ends[hits[k].y] - 1 - places[k].y);
        }
#pragma unroll
        for (int k = 0; k < TOGETHER; ++k) {
            if (k >= count) break;
            if (places[k].x >= room || places[k].y >= room) continue;  // `ends` does not fit the table
            rows[places[k].x] = partners[places[k].y] = hits[k].x;
            rows[places[k].y] = partners[places[k].x] = hits[k].y;
        }
    }
}

// A partner's place is the number of smaller ones in its segment. Leaves `taken` at zero.
__global__ void order(int* __restrict__ columns, int* __restrict__ taken, const int* __restrict__ rows,
                      const int* __restrict__ partners, const int* __restrict__ ends, int n,
                      int count) {
    const long long entry = global_thread();
    if (entry < n) taken[entry] = 0;
    if (entry >= segment_end(ends, n - 1, count)) return;
    const int hit = rows[entry], partner = partners[entry];
    if (hit < 0 || hit >= n) return;  // no link came here
    const int start = segment_start(ends, hit, count), end = segment_end(ends, hit, count);
    int place = start;
    for (int k = start; k < end; ++k) place += partners[k] < partner;
    if (place < end) columns[place] = partner;
}
