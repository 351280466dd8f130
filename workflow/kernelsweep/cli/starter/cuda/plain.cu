// BLOCK and ITEMS are tuning parameters, and arrive as macros.
__global__ void scale(float* y, const float* x, float factor, long long n) {
    const long long first = (long long)blockIdx.x * BLOCK * ITEMS + threadIdx.x;
#pragma unroll
    for (int item = 0; item < ITEMS; ++item) {
        const long long i = first + item * BLOCK;
        if (i < n) y[i] = factor * x[i];
    }
}
