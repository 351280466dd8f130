// With few channels, a tap fills little of a step. So the windows are written out as a matrix.
#pragma once

#include "convolution.cuh"

// A row is blockDim.x packs, and a thread has the same entries in each of its `turns` rows.
__global__ void unfold(Half* rows, const Half* images, Extents extents, Windows windows, int count,
                       int turns) {
    allow_next_launch();
    const int first = blockIdx.x * turns * blockDim.y + threadIdx.y;
    Pixel taps[PACK];
#pragma unroll
    for (int i = 0; i < PACK; ++i) taps[i] = windows.pixel(0, threadIdx.x * PACK + i);
#pragma unroll 2
    for (int turn = 0; turn < turns; ++turn) {
        const int window = min(first + turn * int(blockDim.y), count - 1);
        const Pixel at = windows.corner(window);
        // Row and column may be negative here, so not `extents.address`.
        const long long line = 1LL * at.image * extents.height + at.y;
        const Half* corner = images + (line * extents.planes + at.x) * extents.columns;
        Vector<Half, PACK> values;
#pragma unroll
        for (int i = 0; i < PACK; ++i) {
            const auto [past_the_end, y, x, tap_y, tap_x, channel] = taps[i];
            const unsigned offset = (tap_y * extents.planes + tap_x) * extents.columns + channel;
            const bool is_inside = at.y + tap_y < extents.height && at.x + tap_x < extents.planes;
            values[i] = is_inside && !past_the_end ? __ldg(corner + offset) : Half{};
        }
        if (first + turn * int(blockDim.y) < count)
            store_vector(rows + (1LL * window * blockDim.x + threadIdx.x) * PACK, values);
    }
}
