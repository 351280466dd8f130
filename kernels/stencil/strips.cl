// A work-item owns ITEMS cells of one column, and reads them all before it writes the first.
__kernel void diffuse(__global float* restrict y, __global const float* restrict x, int h, int w) {
    const int column = get_global_id(0), top = get_global_id(1) * ITEMS + 1;
    if (column < 1 || column >= w - 1 || top >= h - 1) return;
    float means[ITEMS];
#pragma unroll
    for (int j = 0; j < ITEMS; ++j) {
        __global const float* own = x + (long)min(top + j, h - 2) * w + column;
        means[j] = (own[0] + own[-1] + own[1] + own[-w] + own[w]) * 0.2f;
    }
#pragma unroll
    for (int j = 0; j < ITEMS; ++j)
        if (top + j < h - 1) y[(long)(top + j) * w + column] = means[j];
}
