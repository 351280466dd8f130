#include "resident_line.cuh"

// BLOCK is even, so each lane of a thread's vectors meets columns of one parity only.
template <int WIDTH, int KEPT>
__global__ void __launch_bounds__(BLOCK) zero_mean(float* x, int w) {
    float* const row = x + static_cast<long long>(blockIdx.x) * w;
    const int start = threadIdx.x * WIDTH;
    ResidentLine<WIDTH, KEPT> line{row + start, BLOCK * WIDTH,
                                   positions_below(w, start, BLOCK * WIDTH)};
    const Vector<float, WIDTH> own = line.load_and_sum();

    constexpr int PARITIES = WIDTH == 1 ? 1 : 2;  // that one thread meets
    Vector<float, PARITIES> sums = {};
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane) sums[lane % 2] += own[lane];
    sums = periodic_sums<BLOCK, 2 / PARITIES>(sums);

    Vector<float, WIDTH> shifts;
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane)
        shifts[lane] = -sums[lane % 2] / positions_below(w, (start + lane) % 2, 2);
    line.add_and_store(shifts);
}
