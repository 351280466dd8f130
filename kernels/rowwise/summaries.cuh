// What a reduction knows of some elements of a row. Each kind has `none`, `+=` and `over_lanes`.
#pragma once

#include "reduce.cuh"
#include "vector.cuh"

template <int COUNT>
struct Sums {
    float of[COUNT];

    static __device__ Sums none() { return {}; }
    __device__ void operator+=(const Sums& other) {
#pragma unroll
        for (int i = 0; i < COUNT; ++i) of[i] += other.of[i];
    }
    template <int LANES>
    __device__ Sums over_lanes() const {
        Sums all;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) all.of[i] = warp_sum<LANES>(of[i]);
        return all;
    }
};

template <int WIDTH>
__device__ __forceinline__ float dot(const Vector<float, WIDTH>& a, const Vector<float, WIDTH>& b) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < WIDTH; ++i) sum += a[i] * b[i];
    return sum;
}

// The sum of load(i) over i = first, first + step, ... below `end`, with many loads in flight.
template <typename Total, typename Load>
__device__ __forceinline__ Total strided_sum(long long first, long long end, long long step,
                                             Load load) {
    constexpr int BATCH = 16;
    Total sum = 0;
    for (; first < end; first += BATCH * step) {
        decltype(load(first)) terms[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; ++i) terms[i] = first + i * step < end ? load(first + i * step) : 0;
#pragma unroll
        for (int i = 0; i < BATCH; ++i) sum += terms[i];
    }
    return sum;
}

// __expf without its steps for subnormal results.
__device__ __forceinline__ float quick_exp(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * 1.442695041f));
    return result;
}

__device__ __forceinline__ float minus_infinity() { return __uint_as_float(0xff800000u); }

// Maxima start here and not at -inf, so that a masked stretch never gives -inf - -inf.
constexpr float LOWEST = -3.402823466e38f;

// The sum of exp(x - largest). A NaN or +inf spoils the sum.
struct Exponentials {
    float largest, sum;

    static __device__ Exponentials none() { return {LOWEST, 0}; }
    __device__ float sum_below(float top) const { return sum * quick_exp(largest - top); }

    template <int WIDTH>
    __device__ void add(const Vector<float, WIDTH>& values) {
        float top = largest, own = 0;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) top = fmaxf(top, values[i]);
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) own += quick_exp(values[i] - top);
        *this = {top, own + sum_below(top)};
    }
    __device__ void operator+=(const Exponentials& other) {
        const float top = fmaxf(largest, other.largest);
        *this = {top, sum_below(top) + other.sum_below(top)};
    }
    template <int LANES>
    __device__ Exponentials over_lanes() const {
        const float top = warp_reduce<LANES>(largest, [](float a, float b) { return fmaxf(a, b); });
        return {top, warp_sum<LANES>(sum_below(top))};
    }
};
