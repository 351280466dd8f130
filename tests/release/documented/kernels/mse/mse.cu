// mse.cu
#include "reduce.cuh"
#include "vector.cuh"

__global__ void mse(float* loss, float* partials, unsigned* arrivals, const float* x,
                    const float* y, long long n) {
    float sum = 0;
    for (long long i = global_thread(); i < n; i += grid_threads())
        sum += (x[i] - y[i]) * (x[i] - y[i]);
    grid_sum(loss, sum, 1.0 / n, partials, arrivals);
}
