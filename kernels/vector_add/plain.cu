#include "vector.cuh"

__global__ void add(float* c, const float* a, const float* b, long long n) {
    const long long i = global_thread();
    if (i < n) c[i] = a[i] + b[i];
}
