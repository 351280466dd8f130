// Messages between the blocks of one launch. A tag and its payload share one 8-byte word, which
// is written and read whole, so no fence is needed.
//
// Wait only for blocks of a lower index: those have started, whatever else the GPU is running.
#pragma once

constexpr int MOST_POLLS = 1 << 24;  // several seconds

struct alignas(8) Message {
    unsigned tag;
    unsigned payload;
};

__device__ __forceinline__ void post(Message* box, Message message) {
    const unsigned long long word = (1ull * message.payload << 32) | message.tag;
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(box), "l"(word) : "memory");
}

__device__ __forceinline__ Message peek(const Message* box) {
    unsigned long long word;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(box) : "memory");
    return {static_cast<unsigned>(word), static_cast<unsigned>(word >> 32)};
}

// Polls until the tag is `first_tag` or one of the `tags - 1` after it. `seen` is an earlier peek.
__device__ __forceinline__ Message await(const Message* box, Message seen, unsigned first_tag,
                                         unsigned tags) {
    for (int polls = 0; seen.tag - first_tag >= tags; seen = peek(box))
        if (++polls == MOST_POLLS) __trap();
    return seen;
}
