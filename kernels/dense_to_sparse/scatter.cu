// Hits are sorted by time, so most links are in the table's first NEAR rows. `scatter` streams the
// other rows and hands their few links to both hits. `merge` then reads each hit's near links in
// order, and sorts the far ones in around them.
#include "hit_table.cuh"
#include "overlap.cuh"
#include "segments.cuh"

static_assert(NEAR <= 32 && NEAR % PACKED == 0);  // so the first far row is aligned
constexpr int CAPACITY = 10 * BLOCK;  // what does not fit goes straight to memory

// Fills each segment of `partners` in arbitrary order, from its end. `taken` starts at zero.
__global__ void __launch_bounds__(BLOCK)
scatter(int* __restrict__ partners, int* __restrict__ taken, const unsigned char* __restrict__ table,
        const int* __restrict__ ends, unsigned n, unsigned room, long long size) {
    allow_next_launch();
    // Consecutive blocks go down the rows, so that the hits they write to stay in the cache. A
    // load belongs to the row in which it starts, and may reach into later ones.
    constexpr int STRIDE = BLOCK * PACKED;
    const long long row_start = (NEAR + blockIdx.x) * 1ll * n, row_end = row_start + n;
    const unsigned skipped = -row_start & (PACKED - 1);
    const unsigned column = skipped + blockIdx.y * STRIDE * LOADS + threadIdx.x * PACKED;
    const long long end = min((row_end + PACKED - 1) & -PACKED, size);
    Packed entries[LOADS];
    load_entries(entries, table, end, row_start + column, STRIDE);

    unsigned long long links = 0;  // a bit for each entry
#pragma unroll
    for (int k = 0; k < LOADS; ++k)
#pragma unroll
        for (int word = 0; word < PACKED / 4; ++word)  // the product gathers four bytes' low bits
            links |= 1ull * (entries[k][word] * 0x10204080u >> 28) << (k * PACKED + 4 * word);

    for (; links != 0; links &= links - 1) {
        const int bit = __ffsll(links) - 1;
        const unsigned at = column + bit / PACKED * STRIDE + bit % PACKED;
        const unsigned earlier = at % n, later = earlier + NEAR + blockIdx.x + at / n + 1;
        if (later >= n) continue;  // a faulty table links a hit beyond the last
        const unsigned first = ends[earlier] - 1 - atomicAdd(taken + earlier, 1);
        const unsigned second = ends[later] - 1 - atomicAdd(taken + later, 1);
        if (first >= room || second >= room) continue;  // `ends` does not fit the table
        partners[first] = later;
        partners[second] = earlier;
    }
}

// A thread for each hit. Leaves `taken` at zero.
__global__ void __launch_bounds__(BLOCK)
merge(int* __restrict__ rows, int* __restrict__ columns, const int* partners, int* taken,
      const unsigned char* __restrict__ table, const int* __restrict__ ends, int n, int room,
      int window) {
    __shared__ int2 staged[CAPACITY];
    const int first = blockIdx.x * BLOCK, hit = min(first + int(threadIdx.x), n - 1);
    const int block_start = segment_start(ends, first, room);
    const int block_end = segment_end(ends, min(first + BLOCK, n) - 1, room);
    const int start = segment_start(ends, hit, room), end = segment_end(ends, hit, room);
    const auto put = [&](int place, int partner) {
        if (place >= end) return;
        if (const unsigned own = place - block_start; own < CAPACITY) staged[own] = {hit, partner};
        else rows[place] = hit, columns[place] = partner;
    };

    unsigned before = 0, after = 0;  // a bit for each near row
#pragma unroll
    for (int row = 0; row < NEAR; ++row) {
        const unsigned char* own = table + row * 1ll * n + hit;
        if (row < min(window, hit)) before |= own[-row - 1] << row;
        if (row < min(window, n - 1 - hit)) after |= own[0] << row;
    }
    if (window > NEAR) wait_for_previous_launch();
    if (first + threadIdx.x < n) {
        const int far_start = max(end - taken[hit], start), near = __popc(before) + __popc(after);
        taken[hit] = 0;
        int place = start;
        for (int own = far_start; own < end; ++own) {
            const int partner = partners[own];
            int smaller = partner > hit ? near : 0;
            for (int other = far_start; other < end; ++other) smaller += partners[other] < partner;
            put(start + smaller, partner);
            place += partner < hit;
        }
        for (unsigned rising = __brev(before); rising; rising &= rising - 1)
            put(place++, hit - 33 + __ffs(rising));
        for (; after; after &= after - 1) put(place++, hit + __ffs(after));
    }
    __syncthreads();
    for (int own = threadIdx.x; own < min(block_end - block_start, CAPACITY); own += BLOCK) {
        rows[block_start + own] = staged[own].x;
        columns[block_start + own] = staged[own].y;
    }
}
