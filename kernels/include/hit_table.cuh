// Reading a table of links, whose entries are 0 or 1, 16 at a time.
#pragma once
#include "vector.cuh"

constexpr int PACKED = 16;
using Packed = Vector<unsigned, PACKED / 4>;

// COUNT loads, `stride` apart, at multiples of 16. Entries from `size` on read as 0.
template <int COUNT>
__device__ __forceinline__ void load_entries(Packed (&entries)[COUNT], const unsigned char* table,
                                             long long size, long long first, long long stride) {
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
        const long long at = first + k * stride;
        entries[k] = {};
        if (at + PACKED <= size)
            entries[k] = load_streaming<PACKED / 4>(reinterpret_cast<const unsigned*>(table + at));
    }
    if (size % PACKED == 0) return;
    const long long ragged = size - size % PACKED;
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
        if (first + k * stride != ragged) continue;
#pragma unroll
        for (int byte = 0; byte < PACKED; ++byte)
            if (ragged + byte < size) entries[k][byte / 4] |= table[ragged + byte] << byte % 4 * 8;
    }
}
