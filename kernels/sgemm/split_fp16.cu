// a b = high high + high low + low high, on Hopper's tensor cores. Their accumulators round
// towards zero, so every PERIOD slices the CUDA cores add them to the totals.
// Blocks are persistent: one thread keeps a ring of stages filled and two warpgroups multiply.
// The CLUSTER blocks of a cluster lie along m and each load a share of their common tile of b.
#include "../gemm/hopper.cuh"
#include "../gemm/warpgroup.cuh"
#include "repair.cuh"
#include "split.cuh"

constexpr int TILE = 128, TILE_BYTES = TILE * ROW_BYTES;
constexpr int CONSUMER_WARPS = 8, ACC_PER_LANE = TILE / 2;
static_assert(STRIP_ROWS * CONSUMER_WARPS == TILE && STRIP_COLUMNS == TILE);
static_assert(2 * SLICE * sizeof(half) == ROW_BYTES);

// Shared memory holds the stages, and then two barriers for each.
struct Slot {
    unsigned base;
    int stage = 0;
    unsigned parity = 0;

    __device__ unsigned a() const { return base + stage * 2 * TILE_BYTES; }
    __device__ unsigned b() const { return a() + TILE_BYTES; }
    __device__ Barrier full() const { return {base + STAGES * 2 * TILE_BYTES + stage * 16}; }
    __device__ Barrier empty() const { return {full().address + 8}; }
    __device__ void advance() {
        if (++stage == STAGES) stage = 0, parity ^= 1;
    }
};

// This block's tiles, in bands of rows so that those in flight share their operands in L2.
template <typename Visit>
__device__ __forceinline__ void for_each_tile(int m, int n, Visit visit) {
    constexpr int BAND = 16;
    const int rows = (m + TILE * CLUSTER - 1) / (TILE * CLUSTER) * CLUSTER;
    const int columns = (n + TILE - 1) / TILE;
    for (int tile = blockIdx.x; tile < rows * columns; tile += gridDim.x) {
        const int first_row = tile / (BAND * columns) * BAND, height = min(BAND, rows - first_row);
        const int in_band = tile - first_row * columns;
        visit((first_row + in_band % height) * TILE, in_band / height * TILE);
    }
}

__device__ __forceinline__ void load_tiles(Slot slot, const TensorMap& a, const TensorMap& b, int m,
                                           int n, int slices) {
    const int share = blockIdx.x % CLUSTER * (TILE / CLUSTER);
    for_each_tile(m, n, [&](int top, int left) {
#pragma unroll 1
        for (int slice = 0; slice < slices; ++slice, slot.advance()) {
            slot.empty().wait(slot.parity ^ 1);  // passes at once on the first lap
            slot.full().arrive_expecting(2 * TILE_BYTES);
            tma_load<false>(slot.a(), a, Place{top, slice, 0}, slot.full(), 0);
            tma_load<(CLUSTER > 1)>(slot.b() + share * ROW_BYTES, b, Place{left + share, slice, 0},
                                    slot.full(), (1 << CLUSTER) - 1);
        }
    });
    // The block must outlive the last arrivals from its neighbours.
    for (int i = 0; i < STAGES; ++i, slot.advance()) slot.empty().wait(slot.parity ^ 1);
}

// A row of a stage is four steps of 16: two of high parts, then the same two of low parts.
__device__ __forceinline__ void multiply_slice(float* acc, unsigned a, unsigned b, bool keep) {
    const auto add = [&](int a_step, int b_step) {
        wgmma<TILE, true, true>(acc, descriptor<true>(a, a_step), descriptor<true>(b, b_step), keep);
        keep = true;
    };
    wgmma_begin();
    add(0, 2), add(2, 0), add(1, 3), add(3, 1), add(0, 0), add(1, 1);
    wgmma_commit();
}

__device__ __forceinline__ void sum_tile(float (&totals)[ACC_PER_LANE], Slot& slot, int consumer,
                                         int slices) {
    const auto hand_back = [](Barrier empty) {
        const int lane = threadIdx.x % WARP;
        if (lane < CLUSTER) CLUSTER > 1 ? empty.arrive_in_block(lane) : empty.arrive();
    };
    float acc[ACC_PER_LANE] = {};
    for (int first = 0; first < slices; first += PERIOD) {
        Barrier in_use;
#pragma unroll 1
        for (int slice = 0; slice < min(PERIOD, slices - first); ++slice, slot.advance()) {
            slot.full().wait(slot.parity);
            multiply_slice(acc, slot.a() + consumer * SLAB_BYTES, slot.b(), slice > 0);
            wgmma_wait<1>();
            if (slice > 0) hand_back(in_use);
            in_use = slot.empty();
        }
        wgmma_wait<0>();
        pin(acc);
        hand_back(in_use);
#pragma unroll
        for (int i = 0; i < ACC_PER_LANE; ++i) totals[i] += acc[i];
    }
}

// An entry that may be off is written as NaN, for `repair`. Infinities split into NaN by themselves.
template <int WIDTH>
__global__ void __launch_bounds__((CONSUMER_WARPS + 1) * WARP, 1)
multiply(float* __restrict__ c, bool* __restrict__ has_nan, const __grid_constant__ TensorMap a,
         const __grid_constant__ TensorMap b, const Line* __restrict__ rows,
         const Line* __restrict__ columns, int m, int n, int slices) {
    extern __shared__ __align__(1024) unsigned char shared[];
    Slot slot{shared_address(shared)};
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), lane = threadIdx.x % WARP;
    if (threadIdx.x < STAGES) {
        const Slot own{slot.base, static_cast<int>(threadIdx.x)};
        own.full().expect_arrivals(1);
        own.empty().expect_arrivals(CLUSTER * CONSUMER_WARPS);
        fence_for_tma();
    }
    CLUSTER > 1 ? publish_barriers_to_cluster() : __syncthreads();

    if (warp == CONSUMER_WARPS) {
        if (elect_one()) load_tiles(slot, a, b, m, n, slices);
        return;
    }
    for_each_tile(m, n, [&](int top, int left) {
        float totals[ACC_PER_LANE] = {};
        sum_tile(totals, slot, warp / 4, slices);

        const int strip = top + warp * STRIP_ROWS, row = strip + lane / 4;
        const Line own_rows[] = {rows[min(row, m - 1)], rows[min(row + 8, m - 1)]};
        bool wrote_nan = false;
#pragma unroll
        for (int j = 0; j < TILE / 8; ++j) {
            const int column = left + j * 8 + lane % 4 * 2;
#pragma unroll
            for (int lower = 0; lower < 2; ++lower) {
                float pair[2];
#pragma unroll
                for (int i = 0; i < 2; ++i) {
                    const Line across = own_rows[lower], down = columns[min(column + i, n - 1)];
                    const float total = totals[4 * j + 2 * lower + i];
                    pair[i] = scale(total, -shift_for(across.largest) - shift_for(down.largest));
                    if (may_be_off(total, across, down)) pair[i] = __int_as_float(0x7fffffff);
                    wrote_nan |= isnan(pair[i]);
                }
                if (row + 8 * lower < m) store_run<WIDTH>(row_of(c, row + 8 * lower, n), column, n, pair);
            }
        }
        wrote_nan = __any_sync(ALL_LANES, wrote_nan);
        if (lane == 0 && strip < m)
            row_of(has_nan, strip / STRIP_ROWS, (n + TILE - 1) / TILE)[left / TILE] = wrote_nan;
    });
}
