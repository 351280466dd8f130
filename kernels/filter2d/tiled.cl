// A work-item sums TY outputs of one column, so each pixel that it reads serves up to TY of them.
#define ROWS (BY * TY + FH - 1)
#define COLUMNS (BX + FW - 1)

__kernel __attribute__((reqd_work_group_size(BX, BY, 1))) void
filter(__global float* out, __global const float* image, __constant float* weights, int h, int w) {
    __local float tile[ROWS][COLUMNS];
    const int top = get_group_id(1) * BY * TY, left = get_group_id(0) * BX;
    for (int y = get_local_id(1); y < ROWS; y += BY)
        for (int x = get_local_id(0); x < COLUMNS; x += BX)
            tile[y][x] =
                image[(long)min(top + y, h + FH - 2) * (w + FW - 1) + min(left + x, w + FW - 2)];
    barrier(CLK_LOCAL_MEM_FENCE);

    const int y = get_local_id(1) * TY, x = get_local_id(0);
    float acc[TY] = {0};
#pragma unroll 1
    for (int i = 0; i < FW; ++i)
#pragma unroll
        for (int j = 0; j < FH; ++j)
#pragma unroll
            for (int item = 0; item < TY; ++item)
                acc[item] += tile[y + item + j][x + i] * weights[j * FW + i];

#pragma unroll
    for (int item = 0; item < TY; ++item)
        if (top + y + item < h && left + x < w)
            out[(long)(top + y + item) * w + left + x] = acc[item];
}
