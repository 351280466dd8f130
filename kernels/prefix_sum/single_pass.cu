// Decoupled look-back (Merrill and Garland, 2016). A block posts the total of its tile, adds the
// totals before it back to a tile that knows its whole prefix, and then posts its own prefix.
// Tags count the calls, so nothing has to be cleared between them.
#include "mailbox.cuh"
#include "read_ahead.cuh"
#include "scan.cuh"
#include "vector.cuh"

constexpr int WIDTH = 4;
constexpr int ROW = WARP * WIDTH;  // what a warp loads with one instruction
constexpr int WARPS = BLOCK / WARP;
constexpr int TILE = WARPS * LOADS * ROW;

using Values = Vector<int, WIDTH>;

// The sum of all tiles before this block's. One warp makes the call.
__device__ __forceinline__ int look_back(const Message* boxes, unsigned total_tag) {
    const int lane = threadIdx.x;
    const unsigned prefix_tag = total_tag + 1;
    int sum = 0;
    for (int nearest = blockIdx.x - 1 - lane;; nearest -= WINDOWS * WARP) {
        Message seen[WINDOWS];
#pragma unroll
        for (int k = 0; k < WINDOWS; ++k) {
            const int tile = nearest - k * WARP;
            seen[k] = tile >= 0 ? peek(boxes + tile) : Message{prefix_tag, 0};
        }
#pragma unroll
        for (int k = 0; k < WINDOWS; ++k) {
            const Message message = await(boxes + nearest - k * WARP, seen[k], total_tag, 2);
            const unsigned complete = __ballot_sync(ALL_LANES, message.tag == prefix_tag);
            if (!complete || lane < __ffs(complete)) sum += message.payload;
            if (complete) return __reduce_add_sync(ALL_LANES, sum);
        }
    }
}

__global__ void __launch_bounds__(BLOCK, RESIDENT)
scan(int* __restrict__ sums, const int* __restrict__ values, Message* boxes, unsigned* last_tag,
     long long n, ReadAhead ahead) {
    __shared__ int warp_totals[WARPS], tile_prefix;
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const long long tile = 1ll * blockIdx.x * TILE;
    const int count = min(n - tile, 1ll * TILE);
    const int first = warp * LOADS * ROW + lane * WIDTH;
    ahead.fetch(values);
    values += tile + first;
    sums += tile + first;

    const unsigned total_tag = warp == 0 ? __ldcg(last_tag) + 1 : 0;
    Values rows[LOADS];
    if (count == TILE) {
#pragma unroll
        for (int k = 0; k < LOADS; ++k)
            rows[k] = STREAMING ? load_streaming<WIDTH>(values + k * ROW)
                                : load_vector<WIDTH>(values + k * ROW);
    } else {
#pragma unroll
        for (int k = 0; k < LOADS; ++k)
#pragma unroll
            for (int j = 0; j < WIDTH; ++j)
                rows[k][j] = first + k * ROW + j < count ? values[k * ROW + j] : 0;
    }

    // Later tiles wait for the total, so it goes out before the scan.
    int own = 0;
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
#pragma unroll
        for (int j = 1; j < WIDTH; ++j) rows[k][j] += rows[k][j - 1];
        own += rows[k][WIDTH - 1];
    }
    warp_totals[warp] = __reduce_add_sync(ALL_LANES, own);
    __syncthreads();
    const int warp_total = lane < WARPS ? warp_totals[lane] : 0;
    const unsigned total = __reduce_add_sync(ALL_LANES, warp_total);
    if (threadIdx.x == 0) post(boxes + blockIdx.x, {total_tag, total});

    int before = __reduce_add_sync(ALL_LANES, lane < warp ? warp_total : 0);
#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
        const int through = before + warp_inclusive_sum(rows[k][WIDTH - 1]);
        const int offset = through - rows[k][WIDTH - 1];
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) rows[k][j] += offset;
        before = __shfl_sync(ALL_LANES, through, WARP - 1);
    }

    if (warp == 0) {
        const int prefix = look_back(boxes, total_tag);
        if (lane == 0) {
            post(boxes + blockIdx.x, {total_tag + 1, prefix + total});
            tile_prefix = prefix;
            // Every block has posted by now, so every block has read the tag.
            if (blockIdx.x == gridDim.x - 1) *last_tag = total_tag + 1;
        }
    }
    __syncthreads();

#pragma unroll
    for (int k = 0; k < LOADS; ++k) {
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) rows[k][j] += tile_prefix;
        if (count == TILE) {
            if (STREAMING) store_streaming(sums + k * ROW, rows[k]);
            else store_vector(sums + k * ROW, rows[k]);
        } else {
#pragma unroll
            for (int j = 0; j < WIDTH; ++j)
                if (first + k * ROW + j < count) sums[k * ROW + j] = rows[k][j];
        }
    }
}
