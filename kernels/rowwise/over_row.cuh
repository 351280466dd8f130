// Merges the summaries of the threads that share a row: part of a warp, some warps, or a cluster.
#pragma once

#include "share.cuh"
#include "summaries.cuh"
#if BLOCKS > 1
#include "barrier.cuh"
#endif

// Every thread of the grid makes one, and calls it as often as the others of its block and cluster.
// Each warp posts its summary to all of these blocks, so that a call has one wait. Calls use two
// sets of slots in turn: no warp can be two calls ahead of another.
template <typename Summary>
class OverRow {
    static constexpr int LANES = TEAM < WARP ? TEAM : WARP, WARPS = ROW_THREADS / LANES;
    unsigned calls = 0;

public:
    __device__ __forceinline__ Summary operator()(Summary own) {
        own = own.template over_lanes<LANES>();
        if constexpr (WARPS > 1) {
            __shared__ __align__(8) Summary sets[2][TEAMS][WARPS];
            Summary* const slots = sets[calls % 2][threadIdx.x / TEAM];
            const int lane = threadIdx.x % WARP;
            exchange(own, slots + own_place() / WARP, lane);
            ++calls;
            own = slots[lane % WARPS];
#pragma unroll
            for (int first = WARP; first < WARPS; first += WARP) own += slots[first + lane];
            own = own.template over_lanes<(WARPS < WARP ? WARPS : WARP)>();
        }
        return own;
    }

#if BLOCKS == 1
private:
    __device__ __forceinline__ void exchange(Summary own, Summary* slot, int lane) const {
        if (lane == 0) *slot = own;
        __syncthreads();
    }
#else
    __device__ __forceinline__ OverRow() {
        if (threadIdx.x == 0) {
            landed(0).expect_arrivals(1), landed(1).expect_arrivals(1);
            fence_new_barriers();
        }
        __cluster_barrier_arrive_relaxed();
    }

private:
    static __device__ __forceinline__ Barrier landed(unsigned call) {
        __shared__ unsigned long long barriers[2];
        return {shared_address(barriers + call % 2)};
    }

    // A block waits for all that is sent to it, and so cannot end too early.
    __device__ __forceinline__ void exchange(Summary own, Summary* slot, int lane) const {
        constexpr int WORDS = sizeof(Summary) / sizeof(float);
        const Barrier barrier = landed(calls);
        float words[WORDS];
        memcpy(words, &own, sizeof(own));
        if (calls == 0) __cluster_barrier_wait();  // until every block has made its barriers
        if (threadIdx.x == 0) barrier.arrive_expecting(WARPS * sizeof(Summary));
        if (lane < BLOCKS) {
#pragma unroll
            for (int i = 0; i < WORDS; ++i)
                barrier.send_to_block(lane, shared_address(slot) + i * sizeof(float), words[i]);
        }
        barrier.wait(calls / 2 % 2);
        __syncwarp();
    }
#endif
};
