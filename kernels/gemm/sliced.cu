// The main loop for small products and for few rows, which have too few large tiles to fill a GPU.
// All warps of a block work on one small tile, each on its own steps along k. They share no
// operand, so these go from global memory straight into the registers of mma.sync.
//
// BM, BN              the tile
// WARPS               in a block
// STAGES              steps that a warp has in flight
// A_ACCESS, B_ACCESS  elements that one load may take, as the rows are aligned
// SPLITS              whether a cluster along z, of 2, 4 or 8 blocks, shares the tile
#include "finish.cuh"
#include "matrix.cuh"
#include "reduce.cuh"
#include "vector.cuh"
#if SPLITS
#include "barrier.cuh"
#endif

constexpr int THREADS = WARPS * WARP, DEPTH = 32;
constexpr int QUADS = BM * BN / 4, QUADS_IN_ROW = BN / 4;  // results move four at a time
static_assert(sizeof(Element) == 2 && !SCALES_COLUMNS);

using Quad = Vector<float, 4>;

// A lane's part of one step of an operand: TILE / 8 neighbours along m or n, its slots, by eight
// along k. That is not the order that mma.sync names, but any order of k gives the same sum, and
// the results are put in order at the end.
template <int TILE, bool ALONG_K, int ACCESS>
struct Fragment {
    static constexpr int SLOTS = TILE / 8;
    static constexpr int ROWS = ALONG_K ? SLOTS : 8, COLUMNS = ALONG_K ? 8 : SLOTS;
    static constexpr int WIDTH = ACCESS < COLUMNS ? ACCESS : COLUMNS;
    static constexpr int IN_WORD = WIDTH > 1 ? 2 : 1;  // pairing two loads would wait for them
    unsigned words[ROWS][COLUMNS / IN_WORD];

    __device__ __forceinline__ void load(const Element* matrix, const Extents& extents, int corner,
                                         int k) {
        using Bits = typename Word<WIDTH * sizeof(Element)>::type;
        const int lane = threadIdx.x % WARP;
        const int outer = corner + lane / 4 * SLOTS, deep = k + lane % 4 * 8;
        const int top = ALONG_K ? outer : deep, left = ALONG_K ? deep : outer;
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const Element* row = extents.address(matrix, Place{top + i, 0, left});
#pragma unroll
            for (int j = 0; j < COLUMNS; j += WIDTH) {
                Bits bits{};
                if (top + i < extents.rows && left + j < extents.columns)
                    bits = __ldg(reinterpret_cast<const Bits*>(row + j));
                if constexpr (WIDTH == 1) words[i][j] = bits;
                else memcpy(&words[i][j / 2], &bits, sizeof(bits));
            }
        }
    }

    // The i-th pair along k.
    __device__ __forceinline__ unsigned pair(int slot, int i) const {
        constexpr unsigned LOWS = 0x5410, HIGHS = 0x7632;
        if constexpr (!ALONG_K)
            return __byte_perm(words[2 * i][slot / IN_WORD], words[2 * i + 1][slot / IN_WORD],
                               slot % IN_WORD ? HIGHS : LOWS);
        else if constexpr (IN_WORD == 2) return words[slot][i];
        else return __byte_perm(words[slot][2 * i], words[slot][2 * i + 1], LOWS);
    }
};

using Accumulators = float[BM / 16][BN / 8][4];

template <typename Problem>
struct Stage {
    Fragment<BM, Problem::A_ALONG_K, A_ACCESS> a;
    Fragment<BN, Problem::B_ALONG_K, B_ACCESS> b;

    __device__ __forceinline__ void multiply(Accumulators& acc) const {
#pragma unroll
        for (int k = 0; k < 4; k += 2) {
#pragma unroll
            for (int each = 0; each < BM / 16 * BN / 8; ++each) {
                const int i = each % (BM / 16), j = each / (BM / 16);
                float* sum = acc[i][j];
                asm("mma.sync.aligned.m16n8k16.row.col.f32" PTX_TYPES ".f32"
                    " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                    : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                    : "r"(a.pair(2 * i, k)), "r"(a.pair(2 * i + 1, k)), "r"(a.pair(2 * i, k + 1)),
                      "r"(a.pair(2 * i + 1, k + 1)), "r"(b.pair(j, k)), "r"(b.pair(j, k + 1)));
            }
        }
    }
};

// In shared memory a tile's quads go by the slots of A, then by the rows of lanes, then along n.
// This keeps the lanes that write them, and those that read them, out of each other's banks.
__device__ __forceinline__ unsigned swizzled_quad(unsigned quad) {
    return quad ^ quad / 8 % (BN / 16);
}

__device__ __forceinline__ int row_of_quad(unsigned quad) {
    return quad / QUADS_IN_ROW % 8 * (BM / 8) + quad / QUADS_IN_ROW / 8;
}

__device__ __forceinline__ void write_tile(Quad* tile, const Accumulators& acc) {
    constexpr int SLOTS = BN / 8, OF_LANE = QUADS_IN_ROW / 4;
#pragma unroll
    for (int slot = 0; slot < BM / 8; ++slot) {
#pragma unroll
        for (int own = 0; own < OF_LANE; ++own) {
            Quad quad;
#pragma unroll
            for (int i = 0; i < 4; ++i)
                quad[i] = acc[slot / 2][(4 * own + i) % SLOTS][slot % 2 * 2 + (4 * own + i) / SLOTS];
            tile[swizzled_quad((slot * WARP + threadIdx.x % WARP) * OF_LANE + own)] = quad;
        }
    }
}

// Always in the same order.
__device__ __forceinline__ Quad sum_of(const Quad* first, int stride, int count) {
    Quad sum = {};
#pragma unroll 4
    for (int each = 0; each < count; ++each) {
        const Quad part = first[each * stride];
#pragma unroll
        for (int i = 0; i < 4; ++i) sum[i] += part[i];
    }
    return sum;
}

#if SPLITS
// As one message. Four of `Barrier::send_to_block` would take four turns at the barrier.
__device__ __forceinline__ void send_quad(Barrier landed, int rank, unsigned target, Quad quad) {
    asm volatile("{ .reg .b32 target, remote; mapa.shared::cluster.u32 target, %4, %6;"
                 "mapa.shared::cluster.u32 remote, %5, %6;"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                 " [target], {%0, %1, %2, %3}, [remote]; }"
                 ::"f"(quad[0]), "f"(quad[1]), "f"(quad[2]), "f"(quad[3]), "r"(target),
                 "r"(landed.address), "r"(rank) : "memory");
}
#endif

template <typename T>
__device__ __forceinline__ void store_quad(T* out, const Extents& extents, Place at, Quad values) {
    if (!extents.contains(at)) return;
    T* const target = extents.address(out, at);
    const Vector<T, 4> rounded{T(values[0]), T(values[1]), T(values[2]), T(values[3])};
    if (at.column + 4 <= extents.columns && reinterpret_cast<size_t>(target) % sizeof(rounded) == 0)
        return store_vector(target, rounded);
#pragma unroll
    for (int i = 0; i < 4; ++i)
        if (at.column + i < extents.columns) target[i] = rounded[i];
}

template <typename Problem>
__global__ void __launch_bounds__(THREADS)
product(const Element* a, Extents a_extents, const Element* b, Extents b_extents,
        typename Problem::Output* out, Extents out_extents, const float* scales,
        const float* column_scales, const Half* bias) {
    extern __shared__ Quad of_warps[];
    const int splits = SPLITS ? gridDim.z : 1, split = SPLITS ? blockIdx.z : 0;
#if SPLITS
    // Each block finishes a share of the tile, and the others send it their sums for that.
    __shared__ Quad of_splits[QUADS];
    __shared__ unsigned long long barrier;
    const Barrier landed{shared_address(&barrier)};
    if (threadIdx.x == 0) {
        landed.expect_arrivals(1);
        landed.arrive_expecting(sizeof(of_splits));
        fence_new_barriers();
    }
    __cluster_barrier_arrive_relaxed();
#endif
    const int top = blockIdx.x * BM, left = blockIdx.y * BN;
    const int depth = Problem::A_ALONG_K ? a_extents.columns : a_extents.rows;
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0), stride = splits * WARPS * DEPTH;
    const int busy_warps = min((depth + DEPTH - 1) / DEPTH - split * WARPS, WARPS);

    Stage<Problem> stages[STAGES];
    const auto load = [&](int stage, int k) {
        stages[stage].b.load(b, b_extents, left, k);
        stages[stage].a.load(a, a_extents, top, k);
    };
    int k = (split * WARPS + warp) * DEPTH;
#pragma unroll
    for (int stage = 0; stage < STAGES; ++stage)
        if (k + stage * stride < depth) load(stage, k + stage * stride);

    const Finish finish(scales, column_scales, bias, out_extents);
    const int n = left + threadIdx.x % QUADS_IN_ROW * 4;
    Half biases[4] = {};  // not yet widened, which would wait for them
#pragma unroll
    for (int i = 0; i < 4 * BIASED; ++i) biases[i] = __ldg(bias + min(n + i, finish.last_column));

    Accumulators acc = {};
#pragma unroll 1
    for (; k + STAGES * stride < depth; k += STAGES * stride) {
#pragma unroll
        for (int stage = 0; stage < STAGES; ++stage) {
            stages[stage].multiply(acc);
            load(stage, k + (STAGES + stage) * stride);
        }
    }
#pragma unroll
    for (int stage = 0; stage < STAGES; ++stage)
        if (k + stage * stride < depth) stages[stage].multiply(acc);

    if (warp < busy_warps) write_tile(of_warps + warp * QUADS, acc);
    __syncthreads();
    const auto of_block = [&](int quad) {
        return sum_of(of_warps + swizzled_quad(quad), QUADS, busy_warps);
    };
    const int share = SPLITS ? QUADS >> (__ffs(splits) - 1) : QUADS;
#if SPLITS
    __cluster_barrier_wait();  // until every block has made its barrier
#pragma unroll 1
    for (int quad = threadIdx.x; quad < QUADS; quad += THREADS) {
        const Quad sum = of_block(quad);
        const unsigned target = shared_address(of_splits + split * share + (quad & (share - 1)));
        send_quad(landed, quad * splits / QUADS, target, sum);
    }
    landed.wait(0);
#endif
#pragma unroll 1
    for (int own = threadIdx.x; own < share; own += THREADS) {
#if SPLITS
        Quad sum = sum_of(of_splits + own, share, splits);
#else
        Quad sum = of_block(own);
#endif
#pragma unroll
        for (int i = 0; i < 4; ++i) sum[i] = Finish::apply(sum[i], finish.scale, float(biases[i]));
        const int m = top + row_of_quad(split * share + own);
        store_quad(out, out_extents, Place{m, 0, n}, sum);
    }
}
