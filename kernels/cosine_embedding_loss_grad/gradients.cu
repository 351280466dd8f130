#include "overlap.cuh"
#include "row.cuh"

// TEAM threads share a row. Each keeps its first KEPT vectors in registers, and reads any others
// twice: for the sums, and then, from the cache, for the gradients.
template <int WIDTH, bool BOTH, int TEAM>
__global__ void __launch_bounds__(BLOCK)
many_rows(float* da, float* db, const float* a, const float* b, const float* y, const float* g,
          long long rows, long long length, float margin, float scale) {
    const int team = TEAM ? TEAM : blockDim.x, member = threadIdx.x % team;
    const long long row = TEAM ? global_thread() / team : blockIdx.x, start = row * length;
    if (row >= rows) length = 0;
    da += start, db += start, a += start, b += start;
    const float label = __ldg(y + min(row, rows - 1)), weight = __ldg(g) * scale;

    Vector<float, WIDTH> of_a[KEPT] = {}, of_b[KEPT] = {};
#pragma unroll
    for (int k = 0; k < KEPT; ++k) {
        if (const int i = (member + k * team) * WIDTH; i < length) {
            of_a[k] = load_vector<WIDTH>(a + i);
            of_b[k] = load_vector<WIDTH>(b + i);
        }
    }
    RowSums sums = row_sums<WIDTH>(a, b, length, member + KEPT * team, team);
#pragma unroll
    for (int i = 0; i < KEPT * WIDTH; ++i)
        sums.add(of_a[i / WIDTH][i % WIDTH], of_b[i / WIDTH][i % WIDTH]);

    const RowSlopes slopes(over_team<TEAM>(sums), label, margin, weight);
#pragma unroll
    for (int k = 0; k < KEPT; ++k)
        if (const int i = (member + k * team) * WIDTH; i < length)
            store_slopes<BOTH>(da + i, db + i, of_a[k], of_b[k], slopes);
    store_gradients<WIDTH, BOTH>(da, db, a, b, length, member + KEPT * team, team, slopes);
}

// For few rows, gridDim.x blocks share each, and a launch lies between the two readings.
template <int WIDTH>
__global__ void share_sums(RowSums* shares, const float* a, const float* b, long long length) {
    allow_next_launch();
    const long long start = blockIdx.y * length;
    const RowSums sums =
        over_team<0>(row_sums<WIDTH>(a + start, b + start, length, global_thread(), grid_threads()));
    if (threadIdx.x == 0) shares[blockIdx.y * gridDim.x + blockIdx.x] = sums;
}

template <int WIDTH, bool BOTH>
__global__ void few_rows(float* da, float* db, const float* a, const float* b, const float* y,
                         const float* g, const RowSums* shares, long long length, float margin,
                         float scale) {
    wait_for_previous_launch();
    RowSums sums;
    for (int i = threadIdx.x % WARP; i < gridDim.x; i += WARP)
        sums = sums + shares[blockIdx.y * gridDim.x + i];
    const RowSlopes slopes(over_team<WARP>(sums), __ldg(y + blockIdx.y), margin, __ldg(g) * scale);
    const long long start = blockIdx.y * length;
    store_gradients<WIDTH, BOTH>(da + start, db + start, a + start, b + start, length,
                                 global_thread(), grid_threads(), slopes);
}
