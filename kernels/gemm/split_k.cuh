// How the blocks that share a tile along k add their sums up. A warp's accumulators are cut into
// parts of 64 columns, and each block owns some of these. It sends the others through memory, and
// adds what it receives to its own, always in the same order.
//
// No block depends on another one running: an owner that has waited too long sends its own part
// too. Whoever arrives last at a part then finishes it in the owner's stead.
#pragma once

#include "reduce.cuh"

constexpr int MOST_POLLS = 24;  // each takes about half a microsecond

template <int SLABS>
struct SplitTile {
    static constexpr int ACROSS = BN / 64, PARTS = SLABS * ACROSS;  // a slab's last takes the rest
    static constexpr int QUADS = SLABS * BN / 8;
    static constexpr int AT_ONCE = QUADS == 8 ? 3 : QUADS == 16 ? 2 : 1;  // shares that registers hold
    static constexpr unsigned ALL = (1 << PARTS) - 1;

    float4* partials;    // of this warp, for each split
    unsigned* arrivals;  // of this warp, for each part
    int split, splits;
    unsigned warp, lane;

    static __device__ constexpr int part_of(int slab, int column) {
        return slab * ACROSS + (column / 64 < ACROSS ? column / 64 : ACROSS - 1);
    }
    static __device__ constexpr int part_of_quad(int quad) {
        return part_of(quad / (BN / 8), quad % (BN / 8) * 8);
    }
    __device__ float4* place(int share, int quad) const {
        return partials + (share * QUADS + quad) * WARP + lane;
    }

    // Returns a bit for each part whose total is now in `acc`. Lane p keeps the count of part p.
    __device__ unsigned gather(float* acc) const {
        const int owner = (warp * PARTS + lane) % splits;
        const bool keeps = lane < PARTS && owner == split;
        send(acc, ALL & ~__ballot_sync(ALL_LANES, keeps));
        bool is_last = lane < PARTS && arrive(!keeps);
#pragma unroll 1
        for (int poll = 0; keeps && !is_last && poll < MOST_POLLS; ++poll) is_last = have_all_come();
        if (const unsigned late = __ballot_sync(ALL_LANES, keeps && !is_last)) {
            send(acc, late);
            if (keeps && !is_last) is_last = arrive(1);
        }
        if (is_last) arrivals[lane] = 0;
        __syncwarp();
        const unsigned finished = __ballot_sync(ALL_LANES, is_last);
#pragma unroll
        for (int part = 0; part < PARTS; ++part)
            if (finished >> part & 1) add_up(acc, part, __shfl_sync(ALL_LANES, owner, part));
        return finished;
    }

    __device__ void send(const float* acc, unsigned parts) const {
#pragma unroll
        for (int quad = 0; quad < QUADS; ++quad) {
            const float* own = acc + 4 * quad;
            if (parts >> part_of_quad(quad) & 1)
                __stcg(place(split, quad), make_float4(own[0], own[1], own[2], own[3]));
        }
        __syncwarp();
    }

    // Both tell whether the other splits have all arrived.
    __device__ bool arrive(unsigned count) const {
        unsigned earlier;
        asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], %2;"
                     : "=r"(earlier) : "l"(arrivals + lane), "r"(count) : "memory");
        return earlier == splits - 1;
    }
    __device__ bool have_all_come() const {
        unsigned count;
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
                     : "=r"(count) : "l"(arrivals + lane) : "memory");
        return count == splits - 1;
    }

    // Starts from the owner's share. Adding -0 changes no bit.
    __device__ __forceinline__ void add_up(float* acc, int part, int owner) const {
#pragma unroll
        for (int i = 0; i < 4 * QUADS; ++i)
            if (part_of_quad(i / 4) == part && owner != split) acc[i] = -0.0f;
#pragma unroll 1
        for (int first = owner == split; first < splits; first += AT_ONCE) {
#pragma unroll
            for (int turn = 0; turn < AT_ONCE; ++turn) {
                const int later = owner + first + turn, share = later - (later < splits ? 0 : splits);
#pragma unroll
                for (int quad = 0; quad < QUADS; ++quad) {
                    if (part_of_quad(quad) != part) continue;
                    float4 sums = make_float4(-0.0f, -0.0f, -0.0f, -0.0f);
                    if (turn == 0 || first + turn < splits) sums = __ldcg(place(share, quad));
                    float* own = acc + 4 * quad;
                    own[0] += sums.x, own[1] += sums.y, own[2] += sums.z, own[3] += sums.w;
                }
            }
        }
    }
};
