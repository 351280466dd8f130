#include "segments.cuh"

constexpr int UNROLLED = UNROLL;
constexpr int CAPACITY = STAGED ? 8 * BLOCK : 0;  // what does not fit goes straight to memory

__global__ void __launch_bounds__(BLOCK)
compress(int* __restrict__ rows, int* __restrict__ columns, const unsigned char* __restrict__ table,
         const int* __restrict__ ends, int n, int window, int size) {
    __shared__ int staged[CAPACITY + 1];
    const int first = blockIdx.x * BLOCK, i = first + threadIdx.x;
    const int block_start = segment_start(ends, first, size);

    if (i < n) {
        int position = segment_start(ends, i, size);
        const auto append_if_linked = [&](long long offset, int earlier, int partner) {
            if (!table[(offset - 1) * n + earlier] || position == size) return;
            const unsigned in_block = position - block_start;
            if (STAGED && in_block < CAPACITY) staged[in_block] = partner;
            else columns[position] = partner;
            rows[position++] = i;
        };
#pragma unroll UNROLLED
        for (int offset = min(window, i); offset > 0; --offset)
            append_if_linked(offset, i - offset, i - offset);
#pragma unroll UNROLLED
        for (int offset = 1; offset <= min(window, n - 1 - i); ++offset)
            append_if_linked(offset, i, i + offset);
    }
    if (!STAGED) return;
    __syncthreads();
    const int count = min(segment_end(ends, min(first + BLOCK, n) - 1, size) - block_start, CAPACITY);
    for (int k = threadIdx.x; k < count; k += BLOCK) columns[block_start + k] = staged[k];
}
