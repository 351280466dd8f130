// Add up the sums of all blocks within their own launch. Each block posts its sum, and one more
// block collects them: one trip to the L2 cache, where a counter of arrivals would take three.
#pragma once
#include "mailbox.cuh"
#include "reduce.cuh"

constexpr unsigned EMPTY = 0, FULL = 1;

// The collector is the last block, so all that it waits for have started.
__device__ __forceinline__ int senders() { return gridDim.x - 1; }
__device__ __forceinline__ bool is_collector() { return blockIdx.x == senders(); }

__device__ __forceinline__ void post_sum(Message* box, float sum) {
    post(box, {FULL, __float_as_uint(sum)});
}

// The sums in the boxes first, first + gap, ..., and zeros from `end` on. Polled together, they
// cost one trip. The boxes are left empty for the next call.
template <int COUNT>
__device__ __forceinline__ void take_sums(float (&sums)[COUNT], Message* boxes, int first, int gap,
                                          int end) {
    Message seen[COUNT];
#pragma unroll
    for (int k = 0; k < COUNT; ++k) seen[k] = {first + k * gap < end ? EMPTY : FULL, 0};
#pragma unroll 1
    for (int polls = 0;; ++polls) {
#pragma unroll
        for (int k = 0; k < COUNT; ++k)
            if (seen[k].tag == EMPTY) seen[k] = peek(boxes + first + k * gap);
        unsigned all = FULL;
#pragma unroll
        for (int k = 0; k < COUNT; ++k) all &= seen[k].tag;
        if (all) break;
        if (polls == MOST_POLLS) __trap();
    }
#pragma unroll
    for (int k = 0; k < COUNT; ++k) {
        sums[k] = __uint_as_float(seen[k].payload);
        if (first + k * gap < end) post(boxes + first + k * gap, {EMPTY, 0});
    }
}

// *loss = scale * the sum of `value` over the grid, added in the same order on every call.
// There is a box for each sender, empty before the first call.
template <typename T>
__device__ __forceinline__ void collect_loss(float* loss, T value, double scale, Message* boxes) {
    if (!is_collector()) {
        value = block_sums_once<BLOCK>({value});
        if (threadIdx.x == 0) post_sum(boxes + blockIdx.x, value);
        return;
    }
    constexpr int IN_FLIGHT = 4;
    const bool one_warp = senders() <= IN_FLIGHT * WARP;  // which needs no barrier
    const int threads = one_warp ? WARP : BLOCK;
    if (threadIdx.x >= threads) return;
#pragma unroll 1
    for (int first = threadIdx.x; first < senders(); first += IN_FLIGHT * threads) {
        float sums[IN_FLIGHT];
        take_sums(sums, boxes, first, threads, senders());
#pragma unroll
        for (const float sum : sums) value += sum;
    }
    value = one_warp ? warp_sum(value) : block_sums_once<BLOCK>({value});
    if (threadIdx.x == 0) *loss = value * static_cast<T>(scale);
}
