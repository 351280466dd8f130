#include "resident_line.cuh"

template <int WIDTH, int KEPT>
__global__ void __launch_bounds__(BLOCK) zero_mean(float* x, int h, long long w) {
    constexpr int ACROSS = COLUMNS / WIDTH;    // threads
    constexpr int STEP = 2 * BLOCK / ACROSS;  // rows
    const int parity = blockIdx.y;
    const int i = 2 * (threadIdx.x / ACROSS) + parity;
    const int j = blockIdx.x * COLUMNS + threadIdx.x % ACROSS * WIDTH;
    ResidentLine<WIDTH, KEPT> line{x + i * w + j, STEP * w, j < w ? positions_below(h, i, STEP) : 0};

    Vector<float, WIDTH> shifts = periodic_sums<BLOCK, ACROSS>(line.load_and_sum());
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane) shifts[lane] /= -positions_below(h, parity, 2);
    line.add_and_store(shifts);
}
