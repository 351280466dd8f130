__global__ void diffuse(float* y, const float* x, int h, int w) {
    const int column = blockIdx.x * blockDim.x + threadIdx.x;
    const int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < 1 || row >= h - 1 || column < 1 || column >= w - 1) return;
    const long long i = static_cast<long long>(row) * w + column;
    y[i] = (x[i] + x[i - 1] + x[i + 1] + x[i - w] + x[i + w]) * 0.2f;
}
