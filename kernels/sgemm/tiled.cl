// A work-item sums TY rows of one vector of WIDTH columns. The work-group steps through k with a
// tile of each operand in local memory.
#define JOIN(name, width) name##width
#define WIDE(name, width) JOIN(name, width)
#define TILE_M (BY * TY)
#define TILE_N (BX * WIDTH)
#define TILE_K 32

typedef WIDE(float, WIDTH) Lanes;

// The part of a matrix from (top, left) on, with zeros past its edges.
inline void fetch(__local float* tile, int tile_rows, int tile_columns,
                  __global const float* matrix, int top, int left, int rows, int columns) {
    const int item = get_local_id(1) * BX + get_local_id(0);
#pragma unroll 8
    for (int first = 0; first < tile_rows * tile_columns; first += BX * BY) {
        const int i = first + item, row = top + i / tile_columns, column = left + i % tile_columns;
        tile[i] = row < rows && column < columns ? matrix[(long)row * columns + column] : 0;
    }
}

__kernel __attribute__((reqd_work_group_size(BX, BY, 1))) void
multiply(__global float* c, __global const float* a, __global const float* b, int m, int n, int k) {
    __local float a_tile[TILE_M][TILE_K] __attribute__((aligned(16)));
    __local Lanes b_tile[TILE_K][BX];
    const int top = get_group_id(1) * TILE_M, left = get_group_id(0) * TILE_N;
    const int y = get_local_id(1), x = get_local_id(0);

    Lanes acc[TY];
    for (int i = 0; i < TY; ++i) acc[i] = 0;
    for (int done = 0; done < k; done += TILE_K) {
        fetch(a_tile[0], TILE_M, TILE_K, a, top, done, m, k);
        fetch((__local float*)b_tile, TILE_K, TILE_N, b, done, left, k, n);
        barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 8
        for (int step = 0; step < TILE_K; ++step)
#pragma unroll
            for (int i = 0; i < TY; ++i) acc[i] += a_tile[y * TY + i][step] * b_tile[step][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

#pragma unroll
    for (int i = 0; i < TY; ++i) {
        const int row = top + y * TY + i, column = left + x * WIDTH;
        float run[WIDTH];
        WIDE(vstore, WIDTH)(acc[i], 0, run);
        for (int j = 0; j < WIDTH; ++j)
            if (row < m && column + j < n) c[(long)row * n + column + j] = run[j];
    }
}
