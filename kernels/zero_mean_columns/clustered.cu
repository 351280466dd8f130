#include "barrier.cuh"
#include "resident_line.cuh"

// Writes to the same place in another block of the cluster, whose barrier counts the bytes.
__device__ __forceinline__ void send(float value, float* target, Barrier arrived, int rank) {
    asm volatile("{ .reg .b32 target, arrived;"
                 "mapa.shared::cluster.u32 target, %1, %3; mapa.shared::cluster.u32 arrived, %2, %3;"
                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [target], %0, [arrived]; }"
                 ::"f"(value), "r"(shared_address(target)), "r"(arrived.address), "r"(rank) : "memory");
}

// The BLOCKS of a cluster share the rows of one strip and parity. Each sends its sums to all.
// A thread's SHARE rows are neighbours and W is known, so one address serves all its accesses.
template <int WIDTH, int KEPT, int SHARE, long long W>
__global__ void __launch_bounds__(BLOCK) zero_mean(float* x, int h) {
    constexpr int ACROSS = COLUMNS / WIDTH, DOWN = BLOCK / ACROSS;  // threads
    __shared__ Vector<float, WIDTH> of_thread[DOWN][ACROSS], of_block[BLOCKS][ACROSS];
    __shared__ unsigned long long barrier;
    const Barrier arrived{shared_address(&barrier)};
    if (threadIdx.x == 0) {
        arrived.expect_arrivals(1);
        fence_new_barriers();
        arrived.arrive_expecting(sizeof(of_block));
    }
    __cluster_barrier_arrive_relaxed();

    const int across = threadIdx.x % ACROSS, down = threadIdx.x / ACROSS;
    const int rank = blockIdx.x % BLOCKS, parity = blockIdx.y, rows = positions_below(h, parity, 2);
    const int first = (rank * DOWN + down) * SHARE;
    const int j = blockIdx.x / BLOCKS * COLUMNS + across * WIDTH;
    ResidentLine<WIDTH, KEPT> line{x + (2 * first + parity) * W + j, 2 * W,
                                   j < W ? min(rows - first, SHARE) : 0};
    of_thread[down][across] = line.load_and_sum();
    __syncthreads();

    __cluster_barrier_wait();  // until every block has started and made its barrier
    if (const int column = threadIdx.x; column < COLUMNS) {
        float sum = 0;
#pragma unroll 8
        for (int k = 0; k < DOWN; ++k) sum += of_thread[k][column / WIDTH][column % WIDTH];
#pragma unroll
        for (int peer = 0; peer < BLOCKS; ++peer)
            send(-sum / rows, &of_block[rank][column / WIDTH][column % WIDTH], arrived, peer);
    }
    arrived.wait(0);

    Vector<float, WIDTH> shifts = {};
#pragma unroll
    for (int peer = 0; peer < BLOCKS; ++peer) shifts = line.plus(shifts, of_block[peer][across]);
    line.add_and_store(shifts);
}
