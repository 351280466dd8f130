// The Hopper main loop. Blocks are persistent. One thread, the producer, keeps a ring of stages
// filled through the TMA; one to three consumer warpgroups multiply them.
//
// BM, BN                the tile of a block
// STAGES                slices of BK in the ring
// CLUSTER_M, CLUSTER_N  neighbouring tiles whose blocks each load a share of the operand that they
//                       have in common, and multicast it
// HELD                  chunks of a finished tile that wait in registers and leave during the next
//                       tile, because L2 cannot take the results of all blocks at once
// CHUNK_BUFFERS         for each consumer warp: two, or one where that makes room for a stage
// SPLITS                whether some tiles are split along k
// STORES, SCATTERS      see epilogue.cuh
#pragma once

#include "epilogue.cuh"
#include "split_k.cuh"
#include "warpgroup.cuh"
#include "overlap.cuh"

constexpr int WARPGROUP = 4 * WARP;
constexpr int CONSUMERS = BM == 256 ? 2 : BM / 64;
constexpr int CONSUMER_WARPS = 4 * CONSUMERS;
constexpr int SLABS = BM / 64 / CONSUMERS;  // of 64 rows, for each consumer
constexpr int CLUSTER = CLUSTER_M * CLUSTER_N;
constexpr int A_BYTES = BM * ROW_BYTES;
constexpr int B_ROWS = (BN + 63) / 64 * 64;  // a tile that lies along n is whole slabs
constexpr int STAGE_BYTES = (BM + B_ROWS) * ROW_BYTES;

static_assert(BM == 64 || BM == 128 || BM == 192 || BM == 256);
static_assert(STAGES <= CONSUMER_WARPS + 4, "a warp makes the barriers of each stage");
static_assert(SLABS * BN <= 256, "the accumulators must fit in registers");

// The tensors that L2 need not keep, and the rows at which the loads of A and B end.
struct Transfers { int streams_a, streams_b, streams_out, a_limit, b_limit; };

// The TMA is slow to fill in zeros for rows past the end. So the last box has a map of its own, and
// a tile's other rows hold whatever was there, which reaches only results that are not stored.
struct Maps { const TensorMap &usual, &edge; };

// Shared memory holds the stages, the chunk buffers, and two barriers for each stage.
struct Ring {
    unsigned base;
    int stage = 0;
    unsigned parity = 0;

    __device__ unsigned a() const { return base + stage * STAGE_BYTES; }
    __device__ unsigned b() const { return a() + A_BYTES; }
    __device__ unsigned chunk_buffers(int warp) const {
        return base + STAGES * STAGE_BYTES + warp * CHUNK_BUFFERS * CHUNK_BYTES;
    }
    __device__ Barrier full() const { return {chunk_buffers(CONSUMER_WARPS) + stage * 16}; }
    __device__ Barrier empty() const { return {full().address + 8}; }
    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

__device__ __forceinline__ unsigned block_rank() { return CLUSTER > 1 ? rank_in_cluster() : 0; }

__device__ __forceinline__ Work work_of_block(const Schedule& schedule, int piece) {
    Work work = schedule.work<BM * CLUSTER_M, BN * CLUSTER_N>(piece);
    work.m += block_rank() % CLUSTER_M * BM;
    work.n += block_rank() / CLUSTER_M * BN;
    return work;
}

__device__ __forceinline__ int first_piece() { return blockIdx.x / CLUSTER; }
__device__ __forceinline__ int clusters() { return gridDim.x / CLUSTER; }

// Loads share `part` of PARTS of a tile's first `rows`. `locate` takes offsets along m or n, and k.
template <int ROWS, int PARTS, bool ALONG_K, typename Locate>
__device__ __forceinline__ void load_share(unsigned tile, Maps maps, int rows, Barrier full,
                                           int part, unsigned short blocks, bool streamed,
                                           Locate locate) {
    constexpr int SHARE = ROWS / PARTS;
    constexpr int BOX = ALONG_K ? SHARE : SHARE % 64 ? SHARE & -SHARE : 64;  // within one slab
    if (ALONG_K && rows <= part * SHARE) return;
    const TensorMap& map = ALONG_K && rows < (part + 1) * SHARE ? maps.edge : maps.usual;
#pragma unroll
    for (int box = 0; box < SHARE; box += BOX) {
        const unsigned row = part * SHARE + box;
        const auto at = ALONG_K ? locate(row, 0) : locate(row / 64 * 64, row % 64);
        tma_load<(PARTS > 1)>(tile + row * ROW_BYTES, map, at, full, blocks, streamed);
    }
}

template <typename Problem>
__device__ __forceinline__ void produce(Ring ring, Maps a, Maps b, const Problem& problem,
                                        const Schedule& schedule, Transfers transfers) {
    const int row = block_rank() % CLUSTER_M, column = block_rank() / CLUSTER_M;
    constexpr int FIRST_COLUMN = (1 << CLUSTER_M) - 1;
    constexpr int FIRST_ROW = ((1 << CLUSTER) - 1) / FIRST_COLUMN;
    const unsigned short same_a = FIRST_ROW << row, same_b = FIRST_COLUMN << column * CLUSTER_M;

    constexpr int LOADED_N = Problem::B_ALONG_K ? BN : B_ROWS;

    // Every other tile runs backwards along k, and so starts on what L2 still holds.
    int stride = BK;
    for (int piece = first_piece(); piece < schedule.pieces; piece += clusters(), stride = -stride) {
        const Work work = work_of_block(schedule, piece);
        const int steps = problem.steps(work);
        int k = (work.first_step + (stride < 0 ? steps - 1 : 0)) * BK;
        const int a_rows = Problem::A_ALONG_K ? min(max(transfers.a_limit - work.m, 0), BM) : BM;
        const int b_rows = Problem::B_ALONG_K ? min(max(transfers.b_limit - work.n, 0), BN) : B_ROWS;
        wait_for_previous_launch();  // which may prepare the operands
#pragma unroll 1
        for (int step = 0; step < steps; ++step, k += stride) {
            ring.empty().wait(ring.parity ^ 1);  // passes at once on the first lap
            ring.full().arrive_expecting((a_rows + b_rows) * ROW_BYTES);
            load_share<BM, CLUSTER_N, Problem::A_ALONG_K>(
                ring.a(), a, a_rows, ring.full(), column, same_a, transfers.streams_a,
                [&](int m, int deeper) { return problem.a(work, work.m + m, k + deeper); });
            load_share<LOADED_N, CLUSTER_M, Problem::B_ALONG_K>(
                ring.b(), b, b_rows, ring.full(), row, same_b, transfers.streams_b,
                [&](int n, int deeper) { return problem.b(work, work.n + n, k + deeper); });
            ring.advance();
        }
    }
    // The block must outlive the last arrivals from its neighbours.
    if constexpr (CLUSTER > 1)
        for (int i = 0; i < STAGES; ++i, ring.advance()) ring.empty().wait(ring.parity ^ 1);
}

// Starts the products of COUNT of a consumer's slabs with one stage.
template <typename Problem, int COUNT>
__device__ __forceinline__ void multiply_stage(float* acc, const Ring& ring, int first_slab,
                                               bool keep) {
    wgmma_begin();
#pragma unroll
    for (int slice = 0; slice < SLICES; ++slice) {
#pragma unroll
        for (int slab = 0; slab < COUNT; ++slab) {
            const unsigned a = ring.a() + first_slab * SLAB_BYTES;
            wgmma<BN, Problem::A_ALONG_K, Problem::B_ALONG_K>(
                acc + slab * BN / 2,
                descriptor<Problem::A_ALONG_K>(a, slice) + slab * SLAB_BYTES / 16,
                descriptor<Problem::B_ALONG_K>(ring.b(), slice), keep || slice > 0);
        }
    }
    wgmma_commit();
}

// Every producer of the cluster may write into the stage, so each is told.
__device__ __forceinline__ void release(Barrier empty, unsigned lane) {
    if (lane >= CLUSTER) return;
    if constexpr (CLUSTER > 1) empty.arrive_in_block(lane);
    else empty.arrive();
}

// While one consumer adds a step's sums to its totals, another has the tensor cores.
template <typename Problem>
__device__ __forceinline__ void promote_stage(float* totals, float (&sums)[BN / 2], const Ring& ring,
                                              int first_slab, unsigned lane) {
#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab) {
        multiply_stage<Problem, 1>(sums, ring, first_slab + slab, false);
        wgmma_wait<0>();
        pin(sums);
        if (slab == SLABS - 1) release(ring.empty(), lane);
#pragma unroll
        for (int i = 0; i < BN / 2; ++i) totals[slab * BN / 2 + i] += sums[i];
    }
}

__device__ __forceinline__ void await_leader() {
    asm volatile("bar.sync 1, %0;" ::"n"(CONSUMER_WARPS * WARP) : "memory");
}

__device__ __forceinline__ void let_followers_go() {
    asm volatile("bar.arrive 1, %0;" ::"n"(CONSUMER_WARPS * WARP) : "memory");
}

// The chunks of a warp's part of a tile. The first few are held back. If they do not divide BN,
// the last one overlaps its neighbour.
template <typename Problem>
struct Results {
    using Piece = Chunk<typename Problem::Output>;
    static constexpr int ACROSS = (BN - 1) / Piece::COLUMNS + 1, CHUNKS = SLABS * ACROSS;
    static constexpr int KEPT = HELD < CHUNKS ? HELD : CHUNKS;

    ChunkWriter<Problem> writer;
    Piece held[KEPT ? KEPT : 1];
    unsigned waiting = 0;  // a bit for each
    int m, n;

    static __device__ int column(unsigned chunk) {
        const int regular = chunk % ACROSS * Piece::COLUMNS;
        return BN % Piece::COLUMNS ? min(regular, BN - Piece::COLUMNS) : regular;
    }

    __device__ void send(unsigned chunk) { writer.send(m + chunk / ACROSS * 64, n + column(chunk)); }

    // Of the `parts` that this warp has finished: see split_k.cuh.
    __device__ void take(const float* acc, unsigned parts) {
        const auto is_own = [&](int chunk) {
            return parts >> SplitTile<SLABS>::part_of(chunk / ACROSS, column(chunk)) & 1;
        };
        const auto source = [&](int chunk) { return acc + (chunk / ACROSS * BN + column(chunk)) / 2; };
#pragma unroll
        for (int chunk = CHUNKS - 1; chunk >= KEPT; --chunk) {
            if (!is_own(chunk)) continue;
            Piece piece;
            piece.fill(source(chunk));
            piece.write(writer.free_buffer(), writer.lane);
            send(chunk);
        }
#pragma unroll
        for (int chunk = 0; chunk < KEPT; ++chunk) {
            held[chunk].fill(source(chunk));
            waiting |= is_own(chunk) << chunk;
        }
    }

    __device__ void send_one_held() {
        const unsigned buffer = writer.free_buffer(), next = 31 - __clz(waiting);
        waiting ^= 1 << next;
#pragma unroll
        for (int chunk = 0; chunk < KEPT; ++chunk)  // registers cannot be indexed
            if (chunk == next) held[chunk].write(buffer, writer.lane);
        send(next);
    }

    __device__ void send_all_held() {
#pragma unroll 1
        while (KEPT && waiting) send_one_held();
    }
};

template <typename Problem>
__device__ __forceinline__ void consume(Ring ring, unsigned warp, ChunkWriter<Problem> writer,
                                        Finish finish, const Schedule& schedule, float4* partials,
                                        unsigned* arrivals) {
    constexpr int ACC_PER_LANE = SLABS * BN / 2;
    constexpr int STEPS_TO_LEAVE = sizeof(typename Problem::Output) == sizeof(Half) ? 1 : 3;
    constexpr int LEAD = CONSUMERS == 1 ? 0 : STEPS_TO_LEAVE < STAGES ? STEPS_TO_LEAVE : STAGES - 1;
    const unsigned lane = writer.lane;
    Results<Problem> results{writer};
    float acc[ACC_PER_LANE] = {};
    [[maybe_unused]] float step_sums[BN / 2] = {};

    for (int piece = first_piece(); piece < schedule.pieces; piece += clusters()) {
        const Work work = work_of_block(schedule, piece);
        const int steps = writer.problem.steps(work);
        const int top = work.m + warp / 4 * SLABS * 64 + warp % 4 * CHUNK_ROWS;
        const WarpFinish<SLABS> own_finish(finish, top, work.n, lane);
#pragma unroll
        for (int i = 0; i < ACC_PER_LANE * PROMOTES; ++i) acc[i] = 0;
        const int spacing = max(1, steps / (results.KEPT + 1));
        int next_send = spacing;
        // No later tile hides the last one's results. So the first consumer has the tensor cores
        // to itself for its last steps, and its results leave while the others catch up.
        const bool staggered = LEAD && steps > STAGES && piece + clusters() >= schedule.pieces;
        const int yielding_step = staggered && warp >= 4 ? steps - LEAD : -1;

        [[maybe_unused]] Barrier in_use;
#pragma unroll 1
        for (int step = 0; step < steps; ++step) {
            if (LEAD && step == yielding_step) await_leader();
            ring.full().wait(ring.parity);
            if constexpr (PROMOTES) {
                promote_stage<Problem>(acc, step_sums, ring, warp / 4 * SLABS, lane);
            } else {  // one step's products are always queued behind those of the step before
                multiply_stage<Problem, SLABS>(acc, ring, warp / 4 * SLABS, step > 0);
                wgmma_wait<1>();
                if (step > 0) release(in_use, lane);
                in_use = ring.empty();
            }
            ring.advance();
            if (results.KEPT && results.waiting && step + 1 == next_send) {
                results.send_one_held();
                next_send += spacing;
            }
        }
        if (staggered && warp < 4) let_followers_go();
        if constexpr (!PROMOTES) {
            wgmma_wait<0>();
            pin(acc);
            release(in_use, lane);
        }
        results.send_all_held();

        using Split = SplitTile<SLABS>;
        unsigned parts = Split::ALL;
        if (SPLITS && !Problem::ACCUMULATES && work.split_tile >= 0) {
            const size_t slot = (work.split_tile * CLUSTER + block_rank()) * CONSUMER_WARPS + warp;
            const Split tile{partials + slot * schedule.splits * Split::QUADS * WARP,
                             arrivals + slot * Split::PARTS, work.split, schedule.splits, warp, lane};
            parts = top <= finish.last_row ? tile.gather(acc) : 0;
        }
        own_finish.apply(acc, lane);
        results.m = top, results.n = work.n;
        results.take(acc, parts);
    }
    results.send_all_held();
    if (lane == 0) wait_for_tma_stores<0>();
}

template <typename Problem>
__global__ void __launch_bounds__((CONSUMERS + 1) * WARPGROUP, 1)
product(const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
        const __grid_constant__ TensorMap out, typename Problem::Output* scattered,
        const __grid_constant__ Extents out_extents, const __grid_constant__ Problem problem,
        const __grid_constant__ Schedule schedule, const float* scales, const float* column_scales,
        const Half* bias, Transfers transfers, float4* partials, unsigned* arrivals,
        const __grid_constant__ TensorMap a_edge, const __grid_constant__ TensorMap b_edge) {
    extern __shared__ __align__(1024) unsigned char shared[];
    // A shuffle tells the compiler that the lanes agree, and keeps it from computing a value anew.
    const Ring ring{__shfl_sync(ALL_LANES, shared_address(shared), 0)};
    const unsigned warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), lane = threadIdx.x % WARP;

    if (warp == CONSUMER_WARPS && lane == 0) {
        if (transfers.a_limit >= BM / CLUSTER_N) prefetch(a);
        prefetch(b);
        if (Problem::A_ALONG_K && transfers.a_limit % (BM / CLUSTER_N)) prefetch(a_edge);
        if (Problem::B_ALONG_K && transfers.b_limit % (BN / CLUSTER_M)) prefetch(b_edge);
    }
    if (warp < STAGES && elect_one()) {  // the lanes of one warp would take turns
        const Ring at{ring.base, int(warp)};
        at.full().expect_arrivals(1);
        at.empty().expect_arrivals(CLUSTER * CONSUMER_WARPS);
        fence_for_tma();
    }
    if constexpr (CLUSTER > 1) publish_barriers_to_cluster();
    else __syncthreads();

    if (warp >= CONSUMER_WARPS) {
        if constexpr (CONSUMERS > 1)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(CONSUMERS == 2 ? 40 : 32));
        if (warp == CONSUMER_WARPS && elect_one())
            produce(ring, {a, a_edge}, {b, b_edge}, problem, schedule, transfers);
    } else {
        if constexpr (CONSUMERS > 1)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMERS == 2 ? 232 : 160));
        if (threadIdx.x == 0) prefetch(out);
        const ChunkWriter<Problem> writer{problem, out, scattered, out_extents,
                                          transfers.streams_out != 0, lane, ring.chunk_buffers(warp)};
        wait_for_previous_launch();
        const Finish finish(scales, column_scales, bias, out_extents);
        consume(ring, warp, writer, finish, schedule, partials, arrivals);
    }
}
