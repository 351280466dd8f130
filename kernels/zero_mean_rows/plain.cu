// BX is even, so a thread meets columns of one parity only.
__global__ void zero_mean(float* x, int h, int w) {
    __shared__ float sums[BY][BX];
    const long long i = blockIdx.x * BY + threadIdx.y;
    const int parity = threadIdx.x % 2;
    const int length = i < h ? w : 0;

    float sum = 0;
    for (int j = threadIdx.x; j < length; j += BX) sum += x[i * w + j];
    sums[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();

    float total = 0;
    for (int thread = parity; thread < BX; thread += 2) total += sums[threadIdx.y][thread];
    const float mean = total / ((w + 1 - parity) / 2);
    for (int j = threadIdx.x; j < length; j += BX) x[i * w + j] -= mean;
}
