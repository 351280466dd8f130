#include "resident_line.cuh"

// The BLOCKS of a cluster share the rows of one strip and parity. Each sends its sums to all.
template <int WIDTH, int KEPT>
__global__ void __launch_bounds__(BLOCK) zero_mean(float* x, int h, long long w) {
    constexpr int ACROSS = COLUMNS / WIDTH, DOWN = BLOCK / ACROSS;  // threads
    constexpr int STEP = 2 * DOWN * BLOCKS;                         // rows
    __shared__ Vector<float, WIDTH> of_thread[DOWN][ACROSS], of_block[BLOCKS][ACROSS];
    __cluster_barrier_arrive_relaxed();

    const int across = threadIdx.x % ACROSS, down = threadIdx.x / ACROSS;
    const int rank = blockIdx.x % BLOCKS, parity = blockIdx.y;
    const int i = 2 * (rank * DOWN + down) + parity;
    const int j = blockIdx.x / BLOCKS * COLUMNS + across * WIDTH;
    ResidentLine<WIDTH, KEPT> line{x + i * w + j, STEP * w, j < w ? positions_below(h, i, STEP) : 0};
    of_thread[down][across] = line.load_and_sum();
    __syncthreads();

    __cluster_barrier_wait();  // a block's shared memory exists only once it has started
    if (const int column = threadIdx.x; column < COLUMNS) {
        float sum = 0;
#pragma unroll 8
        for (int k = 0; k < DOWN; ++k) sum += of_thread[k][column / WIDTH][column % WIDTH];
        const float shift = -sum / positions_below(h, parity, 2);
        float* const own = &of_block[rank][column / WIDTH][column % WIDTH];
#pragma unroll
        for (int peer = 0; peer < BLOCKS; ++peer)
            *static_cast<float*>(__cluster_map_shared_rank(own, peer)) = shift;
    }
    __cluster_barrier_arrive();
    __cluster_barrier_wait();

    Vector<float, WIDTH> shifts = {};
#pragma unroll
    for (int peer = 0; peer < BLOCKS; ++peer) shifts = line.plus(shifts, of_block[peer][across]);
    line.add_and_store(shifts);
}
