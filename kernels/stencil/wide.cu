// A thread owns WIDTH columns of ITEMS rows, and issues all its loads before it uses the first.
#include "image_rows.cuh"
#include "read_ahead.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BX * BY)
diffuse(float* __restrict__ y, const float* __restrict__ x, int h, int w, ReadAhead ahead) {
    ahead.fetch(x);
    const int left = (blockIdx.x * BX + threadIdx.x) * WIDTH;
    const int top = (blockIdx.y * BY + threadIdx.y) * ITEMS + 1;
    if (left >= w) return;
    const bool first = left == 0, last = left + WIDTH == w;

    Vector<float, WIDTH> cells[ITEMS + 2];
    float west[ITEMS], east[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS + 2; ++j)
        cells[j] = load_vector<WIDTH>(row_of(x, min(top + j - 1, h - 1), w) + left);
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
        const float* own = row_of(x, min(top + j, h - 1), w) + left;
        west[j] = __ldg(first ? own : own - 1);
        east[j] = __ldg(last ? own : own + WIDTH);
    }

#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
        const Vector<float, WIDTH>& own = cells[j + 1];
        Vector<float, WIDTH> means;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) {
            const float sides = (i ? own[i - 1] : west[j]) + (i < WIDTH - 1 ? own[i + 1] : east[j]);
            means[i] = (own[i] + sides + cells[j][i] + cells[j + 2][i]) * 0.2f;
        }
        float* target = row_of(y, top + j, w) + left;
        const bool inside = top + j < h - 1;
        if (inside && !first && !last) store_vector(target, means);
#pragma unroll
        for (int i = 0; i < WIDTH; ++i)
            if (inside && (first || last) && 0 < left + i && left + i < w - 1) target[i] = means[i];
    }
}
