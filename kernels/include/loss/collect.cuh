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

// `seen` is an earlier peek. The box is left empty for the next call.
__device__ __forceinline__ float take_sum(Message* box, Message seen) {
    const float sum = __uint_as_float(await(box, seen, FULL, 1).payload);
    post(box, {EMPTY, 0});
    return sum;
}

// *loss = scale * the sum of `value` over the grid, added in the same order on every call.
// There is a box for each sender, empty before the first call.
template <typename T>
__device__ __forceinline__ void collect_loss(float* loss, T value, double scale, Message* boxes) {
    constexpr int IN_FLIGHT = 4;
    if (!is_collector()) {
        value = block_sum(value);
        if (threadIdx.x == 0) post_sum(boxes + blockIdx.x, value);
        return;
    }
    for (int first = threadIdx.x; first < senders(); first += IN_FLIGHT * BLOCK) {
        Message seen[IN_FLIGHT];
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k)
            if (first + k * BLOCK < senders()) seen[k] = peek(boxes + first + k * BLOCK);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; ++k)
            if (first + k * BLOCK < senders()) value += take_sum(boxes + first + k * BLOCK, seen[k]);
    }
    value = block_sum(value);
    if (threadIdx.x == 0) *loss = static_cast<float>(value * scale);
}
