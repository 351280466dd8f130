// Slices of columns, brought to shared memory by Hopper's copy engine. A load from a thread reads
// 64 bytes of memory; the engine reads only the sectors of 32 that it is asked for.
#pragma once
#include "barrier.cuh"
#include "ocean_slices.cuh"
#include "reduce.cuh"

static_assert(LEVELS % SECTOR == 0 && SLICE % SECTOR == 0, "slices are whole sectors");

// How many levels of this block's slice lie in sectors with any of the first `layers`.
__device__ __forceinline__ int staged_levels(int layers) {
    return min(((layers + SECTOR - 1) & -SECTOR) - int(blockIdx.y * SLICE), SLICE);
}

__device__ __forceinline__ bool in_slice(int level) { return level - blockIdx.y * SLICE < SLICE; }

// Starts copies to shared memory, and counts their bytes.
struct Fetch {
    Barrier landed;
    int total = 0;

    __device__ void operator()(void* target, const REAL* source, int count) {
        if (count <= 0) return;
        const int bytes = count * sizeof(REAL);
        asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1], %2, [%3];"
                     ::"r"(shared_address(target)), "l"(source), "r"(bytes), "r"(landed.address)
                     : "memory");
        total += bytes;
    }
};

// A warp takes GROUP columns. For each, one thread calls request(top, stage, fetch), where `top` is
// the first place of the slice. Once all copies have arrived, the warp calls
// visit(place, stage, run) for each run of the slices.
template <typename Stage, typename Request, typename Visit>
__device__ __forceinline__ void for_each_staged_run(int columns, Request request, Visit visit) {
    constexpr int WARPS = BLOCK / WARP;
    __shared__ Stage stages[WARPS][GROUP];
    __shared__ unsigned long long barriers[WARPS];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int first = (blockIdx.x * WARPS + warp) * GROUP, count = min(columns - first, GROUP);
    if (count <= 0) return;
    const Barrier landed{shared_address(barriers + warp)};
    if (lane == 0) landed.expect_arrivals(count), fence_new_barriers();
    __syncwarp();

    if (lane < count) {
        Fetch fetch{landed};
        request(Place{first + lane, int(blockIdx.y * SLICE)}, stages[warp][lane], fetch);
        landed.arrive_expecting(fetch.total);
    }
    __syncwarp();
    landed.wait(0);

#pragma unroll
    for (unsigned step = 0; step < GROUP * RUNS; step += WARP) {
        Place place = Place::of_run(step + lane);
        if (!place.exists(count)) continue;
        const Stage& stage = stages[warp][place.column];
        place.column += first;
        visit(place, stage, (step + lane) % RUNS);
    }
}
