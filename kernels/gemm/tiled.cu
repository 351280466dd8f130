// The plainest product: tiles in shared memory, and float32 arithmetic on the CUDA cores.
// Each thread owns SIDE x SIDE results.
#include "finish.cuh"
#include "matrix.cuh"

constexpr int SIDE = 8, DEPTH = 16, THREADS = TILE / SIDE * TILE / SIDE;

// Kept as [k][m or n], whichever way the operand lies in memory.
template <bool ALONG_K, typename Locate>
__device__ __forceinline__ void load_tile(float (&tile)[DEPTH][TILE + 4], const Element* matrix,
                                          const Extents& extents, Locate locate) {
#pragma unroll 8
    for (int i = threadIdx.x; i < DEPTH * TILE; i += THREADS) {
        const int outer = ALONG_K ? i / DEPTH : i % TILE, k = ALONG_K ? i % DEPTH : i / TILE;
        const Place at = locate(outer, k);
        tile[k][outer] = extents.contains(at) ? float(*extents.address(matrix, at)) : 0;
    }
}

template <typename Problem>
__global__ void __launch_bounds__(THREADS)
product(const Element* a, Extents a_extents, const Element* b, Extents b_extents,
        typename Problem::Output* out, Extents out_extents, Problem problem, Schedule schedule,
        const float* scales, const float* column_scales, const Half* bias) {
    __shared__ __align__(16) float a_tile[DEPTH][TILE + 4], b_tile[DEPTH][TILE + 4];
    const Work work = schedule.work<TILE, TILE>(blockIdx.x);
    const int row = threadIdx.x / (TILE / SIDE) * SIDE, column = threadIdx.x % (TILE / SIDE) * SIDE;

    float acc[SIDE][SIDE] = {};
    for (int first = 0; first < work.steps * BK; first += DEPTH) {
        load_tile<Problem::A_ALONG_K>(a_tile, a, a_extents, [&](int m, int k) {
            return problem.a(work, work.m + m, first + k);
        });
        load_tile<Problem::B_ALONG_K>(b_tile, b, b_extents, [&](int n, int k) {
            return problem.b(work, work.n + n, first + k);
        });
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < DEPTH; ++k) {
#pragma unroll
            for (int i = 0; i < SIDE * SIDE; ++i)
                acc[i / SIDE][i % SIDE] += a_tile[k][row + i / SIDE] * b_tile[k][column + i % SIDE];
        }
        __syncthreads();
    }

    const Finish finish(scales, column_scales, bias, out_extents);
#pragma unroll
    for (int i = 0; i < SIDE * SIDE; ++i) {
        const int m = work.m + row + i / SIDE, n = work.n + column + i % SIDE;
        const typename Problem::Output value(finish(acc[i / SIDE][i % SIDE], m, n));
        const Place at = problem.out(m, n);
        if (out_extents.contains(at)) *out_extents.address(out, at) = value;
    }
}
