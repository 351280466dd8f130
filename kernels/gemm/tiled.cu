// The plainest product: tiles in shared memory, and float32 arithmetic on the CUDA cores.
// Each thread owns SIDE x SIDE results.
#include "finish.cuh"
#include "matrix.cuh"

constexpr int ACROSS = 16, THREADS = ACROSS * ACROSS, SIDE = TILE / ACROSS;
constexpr int LOADS = 8, DEPTH = LOADS * THREADS / TILE;  // for each thread and operand

// A thread's elements of a tile, fetched while the one before is multiplied.
template <bool ALONG_K>
struct Fetched {
    Element values[LOADS];

    static __device__ int2 position(int load) {  // along m or n, and along k
        const int i = load * THREADS + threadIdx.x;
        return ALONG_K ? int2{i / DEPTH, i % DEPTH} : int2{i % TILE, i / TILE};
    }
    template <typename Locate>
    __device__ void load(const Element* matrix, const Extents& extents, Locate locate) {
#pragma unroll
        for (int i = 0; i < LOADS; ++i) {
            const Place at = locate(position(i).x, position(i).y);
            values[i] = extents.contains(at) ? *extents.address(matrix, at) : Element{};
        }
    }
    // As [k][m or n], whichever way the operand lies in memory.
    __device__ void store(float (&tile)[DEPTH][TILE + 4]) const {
#pragma unroll
        for (int i = 0; i < LOADS; ++i) tile[position(i).y][position(i).x] = float(values[i]);
    }
};

template <typename Problem>
__global__ void __launch_bounds__(THREADS)
product(const Element* a, Extents a_extents, const Element* b, Extents b_extents,
        typename Problem::Output* out, Extents out_extents, Problem problem, Schedule schedule,
        const float* scales, const float* column_scales, const Half* bias) {
    __shared__ __align__(16) float a_tile[DEPTH][TILE + 4], b_tile[DEPTH][TILE + 4];
    const Work work = schedule.work<TILE, TILE>(blockIdx.x);
    const int row = threadIdx.x / ACROSS * SIDE, column = threadIdx.x % ACROSS * SIDE;
    const int depth = Problem::A_ALONG_K ? a_extents.columns : a_extents.rows;
    const Finish finish(scales, column_scales, bias, out_extents);

    Fetched<Problem::A_ALONG_K> of_a;
    Fetched<Problem::B_ALONG_K> of_b;
    const auto fetch = [&](int first) {
        of_a.load(a, a_extents, [&](int m, int k) { return problem.a(work, work.m + m, first + k); });
        of_b.load(b, b_extents, [&](int n, int k) { return problem.b(work, work.n + n, first + k); });
    };
    fetch(0);
    float of_row[SIDE], of_column[SIDE], acc[SIDE][SIDE] = {};
#pragma unroll
    for (int i = 0; i < SIDE; ++i)
        of_row[i] = finish.of_row(work.m + row + i), of_column[i] = finish.of_column(work.n + column + i);

    for (int first = 0; first < depth; first += DEPTH) {
        of_a.store(a_tile), of_b.store(b_tile);
        __syncthreads();
        if (first + DEPTH < depth) fetch(first + DEPTH);
#pragma unroll 4
        for (int k = 0; k < min(DEPTH, depth - first); ++k) {
#pragma unroll
            for (int i = 0; i < SIDE * SIDE; ++i)
                acc[i / SIDE][i % SIDE] += a_tile[k][row + i / SIDE] * b_tile[k][column + i % SIDE];
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < SIDE * SIDE; ++i) {
        const float value = Finish::apply(acc[i / SIDE][i % SIDE], of_row[i / SIDE], of_column[i % SIDE]);
        const Place at = problem.out(work.m + row + i / SIDE, work.n + column + i % SIDE);
        if (out_extents.contains(at)) *out_extents.address(out, at) = typename Problem::Output(value);
    }
}
