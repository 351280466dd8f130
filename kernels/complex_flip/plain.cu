__global__ void complex_flip(float2* x_complex, float2* y_flipped, const float* x, const float* y,
                             long long h, long long w) {
    const int i = blockIdx.y * blockDim.y + threadIdx.y;
    const int j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= h || j >= w) return;
    x_complex[i * w + j] = make_float2(x[i * w + j], 0);
    y_flipped[i * w + j] = make_float2(y[(h - 1 - i) * w + (w - 1 - j)], 0);
}
