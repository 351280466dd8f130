// Hopper's clusters and tensor memory accelerator (TMA). Addresses are of shared memory.
#pragma once

#include "barrier.cuh"
#include "tensor.cuh"

struct alignas(64) TensorMap { unsigned char opaque[128]; };

__device__ __forceinline__ bool elect_one() {
    unsigned elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}

__device__ __forceinline__ int rank_in_cluster() {
    int rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    return rank;
}

// After this, every block of the cluster may use the barriers that any of them has made.
__device__ __forceinline__ void publish_barriers_to_cluster() {
    fence_new_barriers();
    asm volatile("barrier.cluster.arrive.relaxed.aligned;"
                 "barrier.cluster.wait.aligned;" ::: "memory");
}

// Orders this thread's writes to shared memory before later reads by the TMA.
__device__ __forceinline__ void fence_for_tma() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ __forceinline__ void prefetch(const TensorMap& map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// The lines of a `streamed` transfer are the first that L2 evicts. Any other must go without a
// hint: even evict_normal makes loads much slower where several blocks read the same lines.
#define TMA(instruction, arguments)                                                          \
    do {                                                                                     \
        if (streamed)                                                                        \
            asm volatile("{ .reg .b64 hint; createpolicy.fractional.L2::evict_first.b64 hint;" \
                         instruction ".L2::cache_hint " arguments ", hint; }"                \
                         ::OPERANDS : "memory");                                             \
        else asm volatile(instruction " " arguments ";" ::OPERANDS : "memory");              \
    } while (false)
#define LOAD(shape) "cp.async.bulk.tensor." shape ".mbarrier::complete_tx::bytes"

// With MULTICAST, the box lands in, and is counted by, each block whose bit is set in `blocks`.
template <bool MULTICAST>
__device__ __forceinline__ void tma_load(unsigned target, const TensorMap& map, Place at,
                                         Barrier landed, unsigned short blocks,
                                         bool streamed = false) {
#define OPERANDS "r"(target), "l"(&map), "r"(landed.address), "r"(at.column), "r"(at.row), \
                 "r"(at.plane), "h"(blocks)
    if constexpr (MULTICAST)
        TMA(LOAD("3d.shared::cluster.global") ".multicast::cluster",
            "[%0], [%1, {%3, %4, %5}], [%2], %6");
    else TMA(LOAD("3d.shared::cluster.global"), "[%0], [%1, {%3, %4, %5}], [%2]");
#undef OPERANDS
}

// The im2col mode: one tap of consecutive windows, across the ends of rows and of images.
template <bool MULTICAST>
__device__ __forceinline__ void tma_load(unsigned target, const TensorMap& map, Pixel at,
                                         Barrier landed, unsigned short blocks, bool streamed) {
    const unsigned short tap_x = at.tap_x, tap_y = at.tap_y;
#define OPERANDS "r"(target), "l"(&map), "r"(landed.address), "r"(at.channel), "r"(at.x), \
                 "r"(at.y), "r"(at.image), "h"(tap_x), "h"(tap_y), "h"(blocks)
    if constexpr (MULTICAST)
        TMA(LOAD("4d.shared::cluster.global.im2col") ".multicast::cluster",
            "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8}, %9");
    else
        TMA(LOAD("4d.shared::cluster.global.im2col"),
            "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8}");
#undef OPERANDS
}

// What lies outside the tensor is dropped.
template <bool ADD>
__device__ __forceinline__ void tma_store(const TensorMap& map, Place at, unsigned source,
                                          bool streamed = false) {
#define OPERANDS "l"(&map), "r"(source), "r"(at.column), "r"(at.row), "r"(at.plane)
    if constexpr (ADD)
        TMA("cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group",
            "[%0, {%2, %3, %4}], [%1]");
    else TMA("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group", "[%0, {%2, %3, %4}], [%1]");
#undef OPERANDS
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

#undef LOAD
#undef TMA

// Until all but this thread's last PENDING stores have read their shared memory.
template <int PENDING>
__device__ __forceinline__ void wait_for_tma_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}
