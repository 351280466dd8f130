__kernel void round_all(__global float* y, __global float* total, __global const float* x, int n) {
    const int i = get_global_id(0);
    if (i < n) y[i] = rint(x[i]), total[i] += x[i];
}
