// A 17 x 17 filter with every loop unrolled. The side of the image is a multiple of the tile's.
constexpr int FILTER = 17;
constexpr int ROWS = block_size_y * tile_size_y, COLUMNS = block_size_x * tile_size_x;

extern "C" __global__ void __launch_bounds__(block_size_x * block_size_y)
unrolled_filter(float* out, const float* image, const float* __restrict__ weights, int side) {
    __shared__ float tile[ROWS + FILTER - 1][COLUMNS + FILTER - 1];
    const int top = blockIdx.y * ROWS, left = blockIdx.x * COLUMNS;
    for (int y = threadIdx.y; y < ROWS + FILTER - 1; y += block_size_y)
        for (int x = threadIdx.x; x < COLUMNS + FILTER - 1; x += block_size_x)
            tile[y][x] = image[(top + y) * (side + FILTER - 1) + left + x];
    __syncthreads();

    float sums[tile_size_y][tile_size_x] = {};
#pragma unroll
    for (int j = 0; j < FILTER; ++j)
#pragma unroll
        for (int i = 0; i < FILTER; ++i)
#pragma unroll
            for (int y = 0; y < tile_size_y; ++y)
#pragma unroll
                for (int x = 0; x < tile_size_x; ++x)
                    sums[y][x] += weights[j * FILTER + i] *
                                  tile[threadIdx.y + y * block_size_y + j][threadIdx.x + x * block_size_x + i];

#pragma unroll
    for (int y = 0; y < tile_size_y; ++y)
#pragma unroll
        for (int x = 0; x < tile_size_x; ++x)
            out[(top + threadIdx.y + y * block_size_y) * side + left + threadIdx.x + x * block_size_x] =
                sums[y][x];
}
