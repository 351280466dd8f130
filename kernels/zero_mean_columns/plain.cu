__global__ void zero_mean(float* x, int h, int w) {
    __shared__ float sums[BY][BX];
    const int j = blockIdx.x * BX + threadIdx.x;
    const int parity = blockIdx.y;
    const int first = 2 * threadIdx.y + parity;
    const int length = j < w ? h : 0;

    float sum = 0;
    for (long long i = first; i < length; i += 2 * BY) sum += x[i * w + j];
    sums[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();

    float total = 0;
    for (int thread = 0; thread < BY; ++thread) total += sums[thread][threadIdx.x];
    const float mean = total / ((h + 1 - parity) / 2);
    for (long long i = first; i < length; i += 2 * BY) x[i * w + j] -= mean;
}
