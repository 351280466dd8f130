// Two kernels, for rows that are many and rows that are few. The plan picks by the shape.
#include "loss/collect.cuh"
#include "loss/pairs.cuh"
#include "loss/row_sums.cuh"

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
          long long length, float margin, double scale, Message* boxes) {
    constexpr int TEAMS = BLOCK / TEAM;
    const int member = threadIdx.x % TEAM;
    ACCUMULATOR total = 0;
    const long long start = is_collector() ? rows : blockIdx.x * TEAMS;
    for (long long first = start; first < rows; first += senders() * TEAMS) {
        const long long row = first + threadIdx.x / TEAM;
        const bool leads = member == 0 && row < rows;
        const float label = leads ? __ldg(y + row) : 0;
        RowSums sums;
        for_each_pair<WIDTH, LOADS>(a + row * length, b + row * length, row < rows ? length : 0,
                                    member, TEAM, TEAM * LOADS,
                                    [&](float x, float z) { sums.add(x, z); });
        sums = over_team<TEAM>(sums);
        if (leads) total += sums.loss(label, margin);
    }
    collect_loss(loss, total, scale, boxes);
}

// `shares` blocks share each row. One more block joins their sums, a warp to a row.
template <int WIDTH>
__global__ void __launch_bounds__(BLOCK)
few_rows(float* loss, const float* a, const float* b, const float* y, long long rows,
         long long length, float margin, double scale, int shares, Message* boxes) {
    constexpr int PARTS = 3;  // of `RowSums`, each with a box
    constexpr long long TILE = BLOCK * LOADS;
    if (!is_collector()) {
        const long long start = blockIdx.x / shares * length;
        RowSums sums;
        for_each_pair<WIDTH, LOADS>(a + start, b + start, length,
                                    blockIdx.x % shares * TILE + threadIdx.x, BLOCK, shares * TILE,
                                    [&](float x, float z) { sums.add(x, z); });
        const float part = block_sums_once<BLOCK>({sums.ab, sums.aa, sums.bb});
        if (threadIdx.x < PARTS) post_sum(boxes + blockIdx.x * PARTS + threadIdx.x, part);
        return;
    }

    const int lane = threadIdx.x % WARP;
    ACCUMULATOR total = 0;
#pragma unroll 1
    for (int row = threadIdx.x / WARP; row < rows; row += BLOCK / WARP) {
        const float label = __ldg(y + row);
        RowSums whole;
#pragma unroll 1
        for (int share = lane; share < shares; share += WARP) {
            float parts[PARTS];
            take_sums(parts, boxes + (row * shares + share) * PARTS, 0, 1, PARTS);
            whole = whole + RowSums{parts[0], parts[1], parts[2]};
        }
        whole = whole.over_lanes<WARP>();
        if (lane == 0) total += whole.loss(label, margin);
    }
    total = block_sums_once<BLOCK>({total});
    if (threadIdx.x == 0) *loss = total * static_cast<ACCUMULATOR>(scale);
}
