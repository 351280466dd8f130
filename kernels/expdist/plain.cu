#include "points.cuh"
#include "reduce.cuh"

constexpr int SPAN_I = BLOCK_X * TILE_X, SPAN_J = BLOCK_Y * TILE_Y;

// A cloud of points: all x, then all y, and a scale for each.
struct Cloud {
    const double *x, *y, *scale;

    __device__ double scale_of(int i) const { return checked_scale(x[i], y[i], scale[i]); }
};

template <int SPAN>
__device__ __forceinline__ Cloud stage(double (&staged)[3][SPAN], Cloud cloud, int count) {
    for (int i = threadIdx.y * BLOCK_X + threadIdx.x; i < count; i += BLOCK_X * BLOCK_Y) {
        staged[0][i] = cloud.x[i];
        staged[1][i] = cloud.y[i];
        staged[2][i] = cloud.scale[i];
    }
    return {staged[0], staged[1], staged[2]};
}

__global__ void __launch_bounds__(BLOCK_X * BLOCK_Y)
partial_sums(double* partials, const double* A, const double* B, const double* a, const double* b,
             int m, int n) {
    const int blocks_x = (m + SPAN_I - 1) / SPAN_I;
    const int first_i = blockIdx.x % blocks_x * SPAN_I, count_i = min(SPAN_I, m - first_i);
    const int first_j = blockIdx.x / blocks_x * SPAN_J, count_j = min(SPAN_J, n - first_j);
    Cloud left = {A + first_i, A + m + first_i, a + first_i};
    Cloud right = {B + first_j, B + n + first_j, b + first_j};
#if SHARED
    __shared__ double staged_left[3][SPAN_I], staged_right[3][SPAN_J];
    left = stage(staged_left, left, count_i);
    right = stage(staged_right, right, count_j);
    __syncthreads();
#endif

    double sum = 0;
#pragma unroll
    for (int tile_y = 0; tile_y < TILE_Y; ++tile_y)
#pragma unroll
        for (int tile_x = 0; tile_x < TILE_X; ++tile_x) {
            const int i = tile_x * BLOCK_X + threadIdx.x, j = tile_y * BLOCK_Y + threadIdx.y;
            if (i >= count_i || j >= count_j) continue;
            const double dx = left.x[i] - right.x[j], dy = left.y[i] - right.y[j];
            sum += exp(-(dx * dx + dy * dy) / (left.scale_of(i) + right.scale_of(j)));
        }
    sum = block_sum(sum);
    if (threadIdx.x == 0 && threadIdx.y == 0) partials[blockIdx.x] = sum;
}

__global__ void __launch_bounds__(1024)
add_partials(double* overlap, const double* partials, long long count) {
    const double total = block_sum_of(partials, count);
    if (threadIdx.x == 0) *overlap = total;
}
