// The matrix product as a Problem (see tensor.cuh). The forward product is Matrix<true, false>,
// the gradient of A is Matrix<true, true>, and that of B is Matrix<false, false>.
#pragma once

#include "gemm/pack.cuh"
#include "gemm/schedule.cuh"

template <bool A_CONTIGUOUS_IN_K, bool B_CONTIGUOUS_IN_K>
struct Matrix {
    using Output = float;
    static constexpr bool A_ALONG_K = A_CONTIGUOUS_IN_K, B_ALONG_K = B_CONTIGUOUS_IN_K;
    static constexpr bool ACCUMULATES = false;

    __device__ Place a(const Work&, int m, int k) const {
        return A_ALONG_K ? Place{m, 0, k} : Place{k, 0, m};
    }
    __device__ Place b(const Work&, int n, int k) const {
        return B_ALONG_K ? Place{n, 0, k} : Place{k, 0, n};
    }
    __device__ Place out(int m, int n) const { return {m, 0, n}; }
    __device__ int steps(const Work& work) const { return work.steps; }
};

__global__ void pack(half* packed, const half* source, const float* mask, long long rows,
                     int columns) {
    pack_rows(packed, source, mask, rows, columns);
}
