// Fetches an input into the L2 cache shortly before the blocks that need it start, so that memory
// stays busy while they compute or wait. Does nothing before sm_90.
#pragma once

// Made by `launch.read_ahead`. Blocks must walk through the input in the order of their launch.
struct ReadAhead {
    long long bytes;  // zero turns it off
    int share;        // bytes for each block
    int lead;         // blocks

    __device__ __forceinline__ void fetch(const void* input) const {
        if (threadIdx.x || threadIdx.y || !bytes) return;
        const long long block = blockIdx.y * gridDim.x + blockIdx.x;
        if (block < lead) fetch_share(input, block);
        fetch_share(input, block + lead);
    }

    __device__ __forceinline__ void fetch_share(const void* input, long long block) const {
#if __CUDA_ARCH__ >= 900
        const long long first = block * share;
        const int count = min(bytes - first, 1ll * share);
        if (first < bytes)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                         :: "l"(static_cast<const char*>(input) + first), "r"(count));
#endif
    }
};
