// Has the L2 cache fetch a later row, so that memory stays busy while blocks reduce or wait.
#pragma once

#include "read_ahead.cuh"
#include "reduce.cuh"
#include "share.cuh"

// The bulk copy takes whole 16 bytes. Short rows are not worth one, and the longest would be gone
// from the cache before their turn.
constexpr bool READS_AHEAD = sizeof(VectorBits) == 16 && TEAM >= WARP && !LOOPS;

// Each team fetches the part that it will be dealt. `row` must exist.
__device__ __forceinline__ void read_row_ahead(const Element* matrix, long long row, int length) {
    if (!READS_AHEAD || threadIdx.x % TEAM) return;
    const Share share(row, length);
    const ReadAhead parts{16LL * share.vectors, 16 * ((share.vectors + BLOCKS - 1) / BLOCKS)};
    parts.fetch_share(matrix + share.offset + share.head, blockIdx.x % BLOCKS);
}
