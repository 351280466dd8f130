// Two kernels, for rows that are many and rows that are few. The plan picks by the shape.
#include "loss/pairs.cuh"
#include "row.cuh"

// The sums of each aligned group of TEAM threads, in the first of them.
template <int TEAM>
__device__ __forceinline__ RowSums over_team(RowSums sums) {
    if constexpr (TEAM <= WARP) {
        return sums.over_lanes<TEAM>();
    } else {
        __shared__ float of_warp[3][BLOCK / WARP];
        constexpr int WARPS = TEAM / WARP;
        const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        sums = sums.over_lanes<WARP>();
        __syncthreads();  // the row before may still be read
        if (lane == 0) {
            of_warp[0][warp] = sums.ab;
            of_warp[1][warp] = sums.aa;
            of_warp[2][warp] = sums.bb;
        }
        __syncthreads();
        const int other = warp / WARPS * WARPS + lane % WARPS;
        return RowSums{of_warp[0][other], of_warp[1][other], of_warp[2][other]}.over_lanes<WARPS>();
    }
}

// TEAM threads, from part of a warp to the whole block, share a row.
template <int WIDTH, int TEAM>
__global__ void __launch_bounds__(BLOCK)
many_rows(float* loss, const float* a, const float* b, const float* y, long long rows,
          long long length, float margin, double scale, float* partials, unsigned* arrivals) {
    constexpr int TEAMS = BLOCK / TEAM;
    const int member = threadIdx.x % TEAM;
    float total = 0;
    for (long long first = blockIdx.x * TEAMS; first < rows; first += gridDim.x * TEAMS) {
        const long long row = first + threadIdx.x / TEAM;
        const bool leads = member == 0 && row < rows;
        const float label = leads ? __ldg(y + row) : 0;
        RowSums sums;
        for_each_pair<WIDTH, LOADS>(a + row * length, b + row * length, row < rows ? length : 0,
                                    member, TEAM, [&](float x, float z) { sums.add(x, z); });
        sums = over_team<TEAM>(sums);
        if (leads) total += sums.loss(label, margin);
    }
    grid_sum(loss, total, scale, partials, arrivals);
}

// gridDim.x blocks share each row. The last block to finish joins their sums, a warp to a row.
template <int WIDTH>
__global__ void __launch_bounds__(BLOCK)
few_rows(float* loss, const float* a, const float* b, const float* y, long long rows,
         long long length, float margin, double scale, float4* partials, unsigned* arrivals) {
    const long long start = blockIdx.y * length;
    RowSums sums;
    for_each_pair<WIDTH, LOADS>(a + start, b + start, length, global_thread(), grid_threads(),
                                [&](float x, float z) { sums.add(x, z); });
    sums = over_team<BLOCK>(sums);
    if (threadIdx.x == 0)
        partials[blockIdx.y * gridDim.x + blockIdx.x] = {sums.ab, sums.aa, sums.bb, 0};
    if (!last_to_arrive(arrivals, gridDim.x * gridDim.y)) return;

    const int lane = threadIdx.x % WARP;
    float total = 0;
    for (int row = threadIdx.x / WARP; row < rows; row += BLOCK / WARP) {
        const float label = __ldg(y + row);
        RowSums whole;
        for (int share = lane; share < gridDim.x; share += WARP) {
            const float4 part = __ldcg(partials + row * gridDim.x + share);
            whole = whole + RowSums{part.x, part.y, part.z};
        }
        whole = whole.over_lanes<WARP>();
        if (lane == 0) total += whole.loss(label, margin);
    }
    total = block_sum(total);
    if (threadIdx.x == 0) *loss = static_cast<float>(total * scale);
}
