// How the main loops see their operands.
//
// A main loop computes out[m, n] = sum over k of a[m, k] b[n, k]. A `Problem` says where in memory
// each of those elements lies:
//   Output                  the type of out
//   A_ALONG_K, B_ALONG_K    whether the operand is contiguous along k, or along m or n
//   ACCUMULATES             whether the result is added to out
//   a(work, m, k), b(work, n, k), out(m, n)    a Place or a Pixel
//   steps(work)             how many slices of BK the piece of work sums
#pragma once

#include "schedule.cuh"

// The simplest Problem. convolution.cuh has the others.
template <bool A_CONTIGUOUS_IN_K, bool B_CONTIGUOUS_IN_K, typename Result = float>
struct Matrix {
    using Output = Result;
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
