// Fetches an input into the L2 cache shortly before the blocks that need it start. Memory then
// sees one sequential stream, whatever the shape of their tiles. Does nothing before sm_90.
#pragma once

// The address and `bytes` are multiples of 16.
__device__ __forceinline__ void prefetch_to_l2(const void* address, int bytes) {
#if __CUDA_ARCH__ >= 900
#if FETCH_POLICY
    if (bytes > 0)
        asm volatile("{ .reg .b64 p; createpolicy.fractional.L2::evict_first.b64 p;"
                     "cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, p; }" ::"l"(address), "r"(bytes));
#else
    if (bytes > 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
#endif
}

// Made by `launch.read_ahead`. Blocks must walk through the input in the order of their launch.
struct ReadAhead {
    long long bytes;
    int share;  // bytes for each block
    int lead;   // blocks
    int burst, unused;

    __device__ __forceinline__ void fetch(const void* input) const {
        if (threadIdx.x || threadIdx.y || !bytes) return;
        const auto fetch_share = [&](long long block, int count) {
            const long long first = block * share;
            prefetch_to_l2(static_cast<const char*>(input) + first, max(min(bytes - first, 1ll * share * count), 0ll));
        };
        const int block = blockIdx.y * gridDim.x + blockIdx.x;
        if (block < lead) fetch_share(block, 1);
        const int place = block & (128 * burst - 1);
        if (place < 128) fetch_share(block - place + place * burst + lead, burst);
    }
};
