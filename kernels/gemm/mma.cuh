// The main loop for sm_80 and later: cp.async fills a ring of stages, ldmatrix brings fragments
// into registers one slice ahead, and mma.sync multiplies them.
//
// BM, BN   the tile of a block, of which each warp takes 64 x WARP_N
// STAGES   slices of BK in the ring
#pragma once

#include "async_copy.cuh"
#include "finish.cuh"
#include "schedule.cuh"
#include "reduce.cuh"
#include "vector.cuh"

constexpr int WARP_M = 64;
constexpr int THREADS = BM / WARP_M * BN / WARP_N * WARP;
constexpr int A_BYTES = BM * ROW_BYTES;
constexpr int STAGE_BYTES = (BM + BN) * ROW_BYTES;

// Starts the copy of one in SLICES of a tile's rows. What lies outside the tensor becomes zero.
// `locate` takes offsets along m or n, and along k.
template <int ROWS, bool ALONG_K, typename Locate>
__device__ __forceinline__ void copy_rows(unsigned tile, const Element* tensor,
                                          const Extents& extents, int part, Locate locate) {
    constexpr int AT_ONCE = THREADS / 8, PASSES = ROWS / AT_ONCE;
    const int own_row = threadIdx.x / 8, unit = threadIdx.x % 8;
#pragma unroll
    for (int pass = part * PASSES / SLICES; pass < (part + 1) * PASSES / SLICES; ++pass) {
        const int row = pass * AT_ONCE;
        const auto at = ALONG_K ? locate(row + own_row, unit * PACK)
                                : locate(row / 64 * 64 + unit * 8, row % 64 + own_row);
        void* target = __cvta_shared_to_generic(tile + row * ROW_BYTES + swizzled(own_row, unit));
        copy_async<PACK>(static_cast<Element*>(target), extents.address(tensor, at),
                         extents.contains(at));
    }
}

// ldmatrix loads a square of 16 along m or n by 16 along k, as four matrices of 8 x 8. Each lane
// names a row of one of them: that which starts at `outer` along m or n, and `deeper` along k.
template <bool ALONG_K>
__device__ __forceinline__ unsigned row_of_lane(unsigned outer, unsigned deeper) {
    const unsigned row = threadIdx.x % 8;
    return ALONG_K ? outer * ROW_BYTES + swizzled(row, deeper / 8)
                   : (outer / 64 * 64 + deeper) * ROW_BYTES + swizzled(row, outer % 64 / 8);
}

// The squares of one slice. All follow from the address of the very first, which saves registers.
template <bool ALONG_K, int COUNT>
__device__ __forceinline__ void load_squares(unsigned (&squares)[COUNT][4], unsigned first, int slice) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
        const int across = ALONG_K ? slice : i, down = ALONG_K ? i : slice;
        const unsigned address = (first ^ across * 2 * UNIT_BYTES) + down * 16 * ROW_BYTES;
#define LDMATRIX(layout)                                                                    \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" layout ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(squares[i][0]), "=r"(squares[i][1]), "=r"(squares[i][2]),           \
                   "=r"(squares[i][3]) : "r"(address) : "memory")
        if constexpr (ALONG_K) LDMATRIX("");
        else LDMATRIX(".trans");
#undef LDMATRIX
    }
}

// A warp's operands for one slice. To ldmatrix, a pair of float8 is one element.
template <typename Problem>
struct Fragments {
    unsigned a[WARP_M / 16][4], b[WARP_N / 16][4];

    __device__ void load(unsigned stage, unsigned m, unsigned n, int slice) {
        constexpr bool A_ALONG_K = Problem::A_ALONG_K, B_ALONG_K = Problem::B_ALONG_K;
        // mma wants the matrices of a in the order down, then deeper; those of b, the other way.
        const unsigned second = threadIdx.x & 8, later = (threadIdx.x & 16) / 2;
        load_squares<A_ALONG_K>(a, stage + row_of_lane<A_ALONG_K>(m + second, later), slice);
        load_squares<B_ALONG_K>(b, stage + A_BYTES + row_of_lane<B_ALONG_K>(n + later, second), slice);
    }

    __device__ void multiply(float (&acc)[WARP_M / 16][WARP_N / 8][4]) const {
#pragma unroll
        for (int i = 0; i < WARP_M / 16; ++i) {
#pragma unroll
            for (int j = 0; j < WARP_N / 8; ++j) {
                float own[4] = {};
                float* sum = PROMOTES ? own : acc[i][j];
                asm("mma.sync.aligned.m16n8" PTX_DEPTH ".row.col.f32" PTX_TYPES ".f32"
                    " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                    : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]),
                      "r"(b[j / 2][j % 2 * 2]), "r"(b[j / 2][j % 2 * 2 + 1]));
#pragma unroll
                for (int each = 0; each < 4 * PROMOTES; ++each) acc[i][j][each] += own[each];
            }
        }
    }
};

// Two neighbours in a row, of which the second may lie past its end.
template <bool ADD, typename T>
__device__ __forceinline__ void store_pair(T* out, const Extents& extents, Place at, float first,
                                           float second) {
    if (!extents.contains(at)) return;
    T* target = extents.address(out, at);
    const bool both = at.column + 1 < extents.columns;
    if constexpr (ADD) {
        atomicAdd(target, first);
        if (both) atomicAdd(target + 1, second);
    } else if (both && reinterpret_cast<size_t>(target) % (2 * sizeof(T)) == 0) {
        store_vector(target, Vector<T, 2>{T(first), T(second)});
    } else {
        target[0] = T(first);
        if (both) target[1] = T(second);
    }
}

template <typename Problem>
__global__ void __launch_bounds__(THREADS)
product(const Element* a, Extents a_extents, const Element* b, Extents b_extents,
        typename Problem::Output* out, Extents out_extents, Problem problem, Schedule schedule,
        const float* scales, const float* column_scales, const Half* bias) {
    extern __shared__ __align__(128) unsigned char shared[];
    const unsigned ring = __cvta_generic_to_shared(shared);
    const Work work = schedule.work<BM, BN>(blockIdx.x);
    const int steps = problem.steps(work);
    const unsigned warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const unsigned warp_m = warp % (BM / WARP_M) * WARP_M, warp_n = warp / (BM / WARP_M) * WARP_N;

    // Steps past the last are copied too, which keeps branches out of the loop; nothing uses them.
    const auto copy_part = [&](unsigned stage, int step, int part) {
        const int k = (work.first_step + step) * BK;
        copy_rows<BM, Problem::A_ALONG_K>(stage, a, a_extents, part, [&](int m, int deeper) {
            return problem.a(work, work.m + m, k + deeper);
        });
        copy_rows<BN, Problem::B_ALONG_K>(stage + A_BYTES, b, b_extents, part, [&](int n, int deeper) {
            return problem.b(work, work.n + n, k + deeper);
        });
        if (part == SLICES - 1) commit_copies();
    };
    const auto await_oldest = [] {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
    };

#pragma unroll 1
    for (int step = 0; step < STAGES - 1; ++step) {
#pragma unroll
        for (int part = 0; part < SLICES; ++part) copy_part(ring + step * STAGE_BYTES, step, part);
    }
    await_oldest();

    float acc[WARP_M / 16][WARP_N / 8][4] = {};
    Fragments<Problem> fragments[2];
    unsigned reading = ring, filling = ring + (STAGES - 1) * STAGE_BYTES;
    fragments[0].load(reading, warp_m, warp_n, 0);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
#pragma unroll
        for (int slice = 0; slice < SLICES; ++slice) {
            copy_part(filling, step + STAGES - 1, slice);
            if (slice == SLICES - 1) {  // the stage's last fragments are in registers by now
                await_oldest();
                filling = reading;
                reading = reading == ring + (STAGES - 1) * STAGE_BYTES ? ring : reading + STAGE_BYTES;
            }
            fragments[(slice + 1) % 2].load(reading, warp_m, warp_n, (slice + 1) % SLICES);
            fragments[slice % 2].multiply(acc);
        }
    }
    wait_for_copies<0>();

    const Finish finish(scales, column_scales, bias, out_extents);
#pragma unroll
    for (int i = 0; i < WARP_M / 8; ++i) {
#pragma unroll
        for (int j = 0; j < WARP_N / 8; ++j) {
            const float* pair = acc[i / 2][j] + i % 2 * 2;
            const int m = work.m + warp_m + i * 8 + lane / 4;
            const int n = work.n + warp_n + j * 8 + lane % 4 * 2;
            store_pair<Problem::ACCUMULATES>(out, out_extents, problem.out(m, n),
                                             finish(pair[0], m, n), finish(pair[1], m, n + 1));
        }
    }
}
