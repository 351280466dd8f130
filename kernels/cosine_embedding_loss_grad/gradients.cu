// A row is read twice: for its sums, and then, from the cache, for its gradients.
#include "row.cuh"

// TEAM threads share a row.
template <int WIDTH, bool BOTH, int TEAM>
__global__ void many_rows(float* da, float* db, const float* a, const float* b, const float* y,
                          const float* g, long long rows, long long length, float margin,
                          float scale) {
    const int team = TEAM ? TEAM : blockDim.x, member = threadIdx.x % team;
    const long long row = TEAM ? global_thread() / team : blockIdx.x, start = row * length;
    const RowSums sums =
        over_team<TEAM>(row_sums<WIDTH>(a + start, b + start, row < rows ? length : 0, member, team));
    if (row >= rows) return;
    const RowSlopes slopes(sums, __ldg(y + row), margin, __ldg(g) * scale);
    store_gradients<WIDTH, BOTH>(da + start, db + start, a + start, b + start, length, member, team,
                                 slopes);
}

// For few rows, gridDim.x blocks share each, and a launch lies between the two readings.
template <int WIDTH>
__global__ void share_sums(RowSums* shares, const float* a, const float* b, long long length) {
    const long long start = blockIdx.y * length;
    const RowSums sums =
        over_team<0>(row_sums<WIDTH>(a + start, b + start, length, global_thread(), grid_threads()));
    if (threadIdx.x == 0) shares[blockIdx.y * gridDim.x + blockIdx.x] = sums;
}

template <int WIDTH, bool BOTH>
__global__ void few_rows(float* da, float* db, const float* a, const float* b, const float* y,
                         const float* g, const RowSums* shares, long long length, float margin,
                         float scale) {
    RowSums sums;
    for (int i = threadIdx.x % WARP; i < gridDim.x; i += WARP)
        sums = sums + shares[blockIdx.y * gridDim.x + i];
    const RowSlopes slopes(over_team<WARP>(sums), __ldg(y + blockIdx.y), margin, __ldg(g) * scale);
    const long long start = blockIdx.y * length;
    store_gradients<WIDTH, BOTH>(da + start, db + start, a + start, b + start, length,
                                 global_thread(), grid_threads(), slopes);
}
