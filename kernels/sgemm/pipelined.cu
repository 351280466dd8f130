// Each thread sums TM x TN outputs as outer products. Tiles arrive STAGES - 1 steps ahead, and
// each step's operands are in registers one step ahead.
#include "async_copy.cuh"
#include "image_rows.cuh"

// A thread's outputs are squares of 4 x 4, interleaved with those of its warp's other lanes.
constexpr int LANES_N = 32 / LANES_M;
constexpr int WARP_M = LANES_M * TM, WARP_N = LANES_N * TN;
constexpr int THREADS = BM / TM * (BN / TN);
static_assert(BM % WARP_M == 0 && BN % WARP_N == 0 && BK % 8 == 0);

struct Stage {
    float a[BK][BM + 4];  // transposed; the padding spreads 8 steps of 4 rows over all banks
    float b[BK][BN];
};

// The tiles of an incomplete last wave are each summed by two blocks: one takes k up to `cut`, and
// the short remainders fill the multiprocessors that would be idle.
struct Work {
    int top, left, first, depth;
    bool is_part;

    __device__ Work(int n, int k, int whole, int cut) {
        const int parts = (gridDim.x - whole) / 2, across = (n + BN - 1) / BN;
        const bool is_remainder = blockIdx.x >= whole + parts;
        const int tile = blockIdx.x - (is_remainder ? parts : 0);
        top = tile / across * BM, left = tile % across * BN;
        is_part = tile >= whole;
        first = is_remainder ? cut : 0;
        depth = is_part && !is_remainder ? cut : k - first;
    }
};

// One thread's share of the copies. Rows and columns past an edge repeat the last one, and the
// outputs that they feed are dropped.
template <int WIDTH>
struct Copier {
    static constexpr int A_ROWS = THREADS / 8;
    static constexpr int B_WORDS = BN / 4, B_ROWS = THREADS / B_WORDS;
    static_assert(BM % A_ROWS == 0 && THREADS % B_WORDS == 0 && BK % B_ROWS == 0);

    const int a_row = threadIdx.x / 8, a_step = threadIdx.x % 8;
    const int b_step = threadIdx.x / B_WORDS, b_column = threadIdx.x % B_WORDS * WIDTH;
    const float* a_next[BM / A_ROWS];
    const float* b_next[4 / WIDTH];
    const int n;

    __device__ Copier(const float* a, const float* b, const Work& work, int m, int n, int k) : n(n) {
#pragma unroll
        for (int i = 0; i < BM / A_ROWS; ++i)
            a_next[i] = row_of(a, min(work.top + a_row + i * A_ROWS, m - 1), k) + work.first + a_step;
#pragma unroll
        for (int j = 0; j < 4 / WIDTH; ++j)
            b_next[j] = row_of(b, work.first + b_step, n) +
                        min(work.left + b_column + j * B_WORDS * WIDTH, n - WIDTH);
    }

    // The next `steps` values of k, and zeros for the rest of the stage.
    __device__ __forceinline__ void copy(Stage& stage, int steps) {
#pragma unroll
        for (int i = 0; i < BM / A_ROWS; ++i) {
#pragma unroll
            for (int s = 0; s < BK; s += 8)
                copy_async<1>(&stage.a[a_step + s][a_row + i * A_ROWS], a_next[i] + s,
                              steps == BK || a_step + s < steps);
            a_next[i] += steps;
        }
#pragma unroll
        for (int j = 0; j < 4 / WIDTH; ++j) {
#pragma unroll
            for (int s = 0; s < BK; s += B_ROWS)
                copy_async<WIDTH>(&stage.b[b_step + s][b_column + j * B_WORDS * WIDTH],
                                  row_of(b_next[j], s, n), steps == BK || b_step + s < steps);
            b_next[j] = row_of(b_next[j], steps, n);
        }
    }
};

struct Operands {
    float a[TM / 4][4], b[TN / 4][4];

    __device__ __forceinline__ void load(const Stage& stage, int step, int row, int column) {
#pragma unroll
        for (int i = 0; i < TM / 4; ++i) load_shared_run(a[i], &stage.a[step][row + i * 4 * LANES_M]);
#pragma unroll
        for (int j = 0; j < TN / 4; ++j)
            load_shared_run(b[j], &stage.b[step][column + j * 4 * LANES_N]);
    }

    // Back and forth, so that each multiply-add shares an operand with the one before: the
    // register file cannot deliver three new ones a cycle.
    __device__ __forceinline__ void add_to(float (&acc)[TM][TN / 4][4]) const {
#pragma unroll
        for (int outer = 0; outer < (ORDER ? TN : TM); ++outer)
#pragma unroll
            for (int inner = 0; inner < (ORDER ? TM : TN); ++inner) {
                const int snake = outer % 2 ? (ORDER ? TM : TN) - 1 - inner : inner;
                const int i = ORDER ? snake : outer, j = ORDER ? outer : snake;
                acc[i][j / 4][j % 4] += a[i / 4][i % 4] * b[j / 4][j % 4];
            }
    }
};

// Two parts added to zero give the same sum in either order.
template <int WIDTH>
__device__ __forceinline__ void add_run(float* row, int x, int length, const float (&run)[4]) {
    if constexpr (WIDTH == 4 && __CUDA_ARCH__ >= 900) {
        if (x < length)
            asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
                         :: "l"(row + x), "f"(run[0]), "f"(run[1]), "f"(run[2]), "f"(run[3]));
    } else {
#pragma unroll
        for (int i = 0; i < 4; ++i)
            if (x + i < length) atomicAdd(row + x + i, run[i]);
    }
}

template <int WIDTH>
__global__ void __launch_bounds__(THREADS, 65536 / THREADS / (2 * TM * TN))
multiply(float* __restrict__ c, const float* __restrict__ a, const float* __restrict__ b, int m,
         int n, int k, int whole, int cut) {
    extern __shared__ __align__(16) Stage stages[];
    const Work work(n, k, whole, cut);
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    // Pairs of lanes share a row and each four a pair of columns, which halves a load's cost.
    const int lane_m = lane / (2 * LANES_N) * 2 + lane % 2, lane_n = lane / 2 % LANES_N;
    const int row = warp / (BN / WARP_N) * WARP_M + lane_m * 4;
    const int column = warp % (BN / WARP_N) * WARP_N + lane_n * 4;

    // The short tile comes first, so that the main loop copies without conditions.
    const int tiles = (work.depth + BK - 1) / BK;
    Copier<WIDTH> copier(a, b, work, m, n, k);
#pragma unroll
    for (int tile = 0; tile < STAGES - 1; ++tile) {
        if (tile < tiles) copier.copy(stages[tile], tile ? BK : work.depth - (tiles - 1) * BK);
        commit_copies();
    }
    wait_for_copies<STAGES - 2>();
    __syncthreads();

    float acc[TM][TN / 4][4] = {};
    Operands operands[2];
    operands[0].load(stages[0], 0, row, column);
    int reading = 0, writing = STAGES - 1;
#pragma unroll 1
    for (int tile = 0; tile < tiles; ++tile) {
#pragma unroll
        for (int step = 0; step < BK; ++step) {
            if (step == COPY_AT) {
                if (tile + STAGES - 1 < tiles) copier.copy(stages[writing], BK);
                commit_copies();
            }
            if (step == BK - 1) {
                wait_for_copies<STAGES - 2>();
                __syncthreads();
                writing = reading;
                reading = reading == STAGES - 1 ? 0 : reading + 1;
            }
            operands[(step + 1) % 2].load(stages[reading], (step + 1) % BK, row, column);
            operands[step % 2].add_to(acc);
        }
    }

#pragma unroll
    for (int i = 0; i < TM; ++i) {
        const int y = work.top + row + i / 4 * 4 * LANES_M + i % 4;
#pragma unroll
        for (int j = 0; j < TN / 4; ++j) {
            // A wide store needs consecutive registers. Adding zero makes a copy for it, which
            // leaves the compiler free to put each sum in the bank that suits the main loop.
            const float* own = acc[i][j];
            const float run[] = {own[0] + 0.0f, own[1] + 0.0f, own[2] + 0.0f, own[3] + 0.0f};
            const int x = work.left + column + j * 4 * LANES_N;
            if (y >= m) continue;
            if (work.is_part) add_run<WIDTH>(row_of(c, y, n), x, n, run);
            else store_run<WIDTH>(row_of(c, y, n), x, n, run);
        }
    }
}
