#include "segments.cuh"
#include "summary.cuh"

__global__ void peel(int* degrees, int* counts, int* minima, const int* columns, const int* ends,
                     int n, int size) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    int degree = 0;
    if (i < n) {
        int left = 0;
        const int end = segment_end(ends, i, size);
        for (int k = segment_start(ends, i, size); k < end; ++k) left += columns[k] != REMOVED;
        degrees[i] = degree = min(degrees[i], left);
    }
    summarise(counts, minima, degree);
}
