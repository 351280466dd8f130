#include "hit_table.cuh"

// Read with n - 1 entries a row, the table has hit i's diagonal in column i - 1. The rest of that
// column is entries for partners beyond the last hit, which are 0. Rows that are PERIOD apart
// start at the same place in a memory sector, so a thread can load all of its rows aligned.
constexpr int PERIOD = 32;
static_assert(ROWS < 256, "a sum must fit in a byte");

__global__ void __launch_bounds__(BLOCK)
add_earlier(int* degrees, const unsigned char* __restrict__ table, long long n, int window) {
    const long long pitch = n - 1;
    const long long row_start = (blockIdx.z * ROWS * PERIOD + blockIdx.y) * pitch;
    const long long column = global_thread() * PACKED - row_start % PERIOD;
    if (column >= pitch) return;

    Packed entries[ROWS];
    load_entries(entries, table, window * pitch, row_start + column, PERIOD * pitch);
    Packed acc = {};
#pragma unroll
    for (int row = 0; row < ROWS; ++row)
#pragma unroll
        for (int word = 0; word < PACKED / 4; ++word) acc[word] += entries[row][word];

#pragma unroll
    for (int word = 0; word < PACKED / 4; ++word) {
        for (unsigned left = acc[word]; left != 0;) {
            const int byte = (__ffs(left) - 1) / 8;
            const long long i = column + 4 * word + byte + 1;
            if (i > 0 && i < n) atomicAdd(degrees + i, left >> 8 * byte & 0xff);
            left &= ~(0xffu << 8 * byte);
        }
    }
}
