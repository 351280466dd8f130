// Squares of WIDTH x WIDTH turn in registers, so that every access, to shared memory too, is wide.
#include "image_rows.cuh"
#include "read_ahead.cuh"

template <int WIDTH>
__global__ void __launch_bounds__(BLOCK)
transpose(float* __restrict__ out, const float* __restrict__ x, int h, int w, ReadAhead ahead) {
    using Run = Vector<float, WIDTH>;
    constexpr int DOWN = TILE_H / WIDTH, ACROSS = TILE_W / WIDTH;
    constexpr int SQUARES = DOWN * ACROSS / BLOCK;
    static_assert(SQUARES * BLOCK == DOWN * ACROSS && TILE_H % 32 == 0);

    // Rows of the output. The XOR puts neighbouring squares of an input row on different banks.
    __shared__ Run tile[TILE_W][DOWN];
    const auto turned = [&](int j, int run) -> Run& {
        return tile[j][run ^ (j / WIDTH % (32 / WIDTH))];
    };
    // With WRITE_ORDER, consecutive blocks go down the input, and so write along the output's rows.
    const int top = (WRITE_ORDER ? blockIdx.x : blockIdx.y) * TILE_H;
    const int left = (WRITE_ORDER ? blockIdx.y : blockIdx.x) * TILE_W;
    ahead.fetch(x);

    Run squares[SQUARES][WIDTH];
#pragma unroll
    for (int k = 0; k < SQUARES; ++k) {
        const int square = threadIdx.x + k * BLOCK;
        // Past an edge the last square is read again, and is never stored.
        const int row = min(top + square / ACROSS * WIDTH, h - WIDTH);
        const int column = min(left + square % ACROSS * WIDTH, w - WIDTH);
#pragma unroll
        for (int i = 0; i < WIDTH; ++i)
            squares[k][i] = load_vector<WIDTH>(row_of(x, row + i, w) + column);
    }
#pragma unroll
    for (int k = 0; k < SQUARES; ++k) {
        const int square = threadIdx.x + k * BLOCK;
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
            Run run;
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) run[i] = squares[k][i][j];
            turned(square % ACROSS * WIDTH + j, square / ACROSS) = run;
        }
    }
    __syncthreads();

#pragma unroll
    for (int k = 0; k < SQUARES * WIDTH; ++k) {
        const int j = (threadIdx.x + k * BLOCK) / DOWN, run = (threadIdx.x + k * BLOCK) % DOWN;
        if (left + j < w && top + run * WIDTH < h)
            store_vector(row_of(out, left + j, h) + top + run * WIDTH, turned(j, run));
    }
}
