// The product on CUDA cores. A thread owns TM x 8 results, and one instruction multiplies and adds
// two halves. Half precision cannot hold a long sum, so it is moved into float32 after each tile.
#include "finish.cuh"
#include "matrix.cuh"

constexpr int TN = 8;
constexpr int DEPTH = 16;  // with 32, the worst of millions of results reaches the tolerance
constexpr int THREADS = BM / TM * BN / TN;

// Both tiles are kept as [k][m or n], whichever way the operand lies in memory.
template <bool ALONG_K, int WIDTH, typename Locate>
__device__ __forceinline__ void load_tile(half (&tile)[DEPTH][WIDTH], const half* matrix,
                                          const Extents& extents, Locate locate) {
    for (int i = threadIdx.x; i < DEPTH * WIDTH / PACK; i += THREADS) {
        const int outer = ALONG_K ? i % WIDTH : i * PACK % WIDTH;
        const int k = ALONG_K ? i / WIDTH * PACK : i * PACK / WIDTH;
        const Place at = locate(outer, k);
        Vector<half, PACK> loaded{};
        if (extents.contains(at)) loaded = load_vector<PACK>(extents.address(matrix, at));
        if constexpr (ALONG_K) {
#pragma unroll
            for (int deeper = 0; deeper < PACK; ++deeper) tile[k + deeper][outer] = loaded[deeper];
        } else {
            store_vector(&tile[k][outer], loaded);
        }
    }
}

template <typename Problem>
__global__ void __launch_bounds__(THREADS)
product(const half* a, Extents a_extents, const half* b, Extents b_extents, float* out,
        Extents out_extents, Problem problem, Schedule schedule, const float* scales,
        const float* column_scales, const Half* bias) {
    __shared__ __align__(16) half a_tile[DEPTH][BM], b_tile[DEPTH][BN];
    const Work work = schedule.work<BM, BN>(blockIdx.x);
    const int row = threadIdx.x / (BN / TN) * TM, column = threadIdx.x % (BN / TN) * TN;

    float acc[TM][TN] = {};
    for (int first = 0; first < work.steps * BK; first += DEPTH) {
        load_tile<Problem::A_ALONG_K>(a_tile, a, a_extents, [&](int m, int k) {
            return problem.a(work, work.m + m, first + k);
        });
        load_tile<Problem::B_ALONG_K>(b_tile, b, b_extents, [&](int n, int k) {
            return problem.b(work, work.n + n, first + k);
        });
        __syncthreads();

        half2 pairs[TM][TN / 2] = {};
#pragma unroll 8
        for (int k = 0; k < DEPTH; ++k) {
            const auto left = *reinterpret_cast<Vector<half, TM>*>(&a_tile[k][row]);
            const auto right = *reinterpret_cast<Vector<half2, TN / 2>*>(&b_tile[k][column]);
#pragma unroll
            for (int i = 0; i < TM; ++i) {
#pragma unroll
                for (int j = 0; j < TN / 2; ++j)
                    pairs[i][j] = __hfma2(__half2half2(left[i]), right[j], pairs[i][j]);
            }
        }
#pragma unroll
        for (int i = 0; i < TM; ++i) {
#pragma unroll
            for (int j = 0; j < TN / 2; ++j) {
                acc[i][2 * j] += __low2float(pairs[i][j]);
                acc[i][2 * j + 1] += __high2float(pairs[i][j]);
            }
        }
        __syncthreads();
    }

    const Finish finish(scales, column_scales, bias, out_extents);
#pragma unroll
    for (int i = 0; i < TM; ++i) {
#pragma unroll
        for (int j = 0; j < TN; ++j) {
            const int m = work.m + row + i, n = work.n + column + j;
            const Place at = problem.out(m, n);
            if (out_extents.contains(at)) *out_extents.address(out, at) = finish(acc[i][j], m, n);
        }
    }
}
