#include "vector.cuh"

__global__ void add_earlier(int* degrees, const unsigned char* table, long long n, int window) {
    const long long i = global_thread();
    if (i >= n) return;
    int links = 0;
    for (int j = 0; j < window && j < i; ++j) links += table[j * n + i - j - 1];
    degrees[i] += links;
}
