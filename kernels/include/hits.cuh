// Hits in a neutrino telescope, sorted by time, and the tests that link two of them.
#pragma once
#include "reduce.cuh"
#include "vector.cuh"

// A view of the array with the rows x, y, z and time.
struct Hits {
    const float* __restrict__ values;
    long long n;

    __device__ float time(int i) const { return values[3 * n + i]; }
    __device__ float4 operator[](int i) const {
        return make_float4(values[i], values[n + i], values[2 * n + i], time(i));
    }
};

__device__ __forceinline__ float squared_length(float x, float y, float z) {
    return x * x + y * y + z * z;
}

// `longest_gap` bounds the time between linked hits that are at most `distance` apart.
struct Quadratic {
    static __device__ float longest_gap(float distance) { return distance; }
    static __device__ bool passes(float squared_distance, float gap) {
        return gap * gap < squared_distance;
    }
};

struct Match3b {
    static constexpr double LIGHT_SPEED = 0.299792458, SLOPE = 1.3800851282;

    static __device__ float longest_gap(float distance) {
        return distance * float(SLOPE / LIGHT_SPEED);
    }
    // The limits are squared, which saves the roots, and in double, which settles near ties.
    static __device__ bool passes(float squared_distance, float nanoseconds) {
        const double d2 = squared_distance, gap = LIGHT_SPEED * fabsf(nanoseconds);
        const double early = max(gap - 58.9942930573, 0.0), late = gap + 85.6010699976;
        const bool below_high =
            d2 < 8100 ? gap * gap <= SLOPE * SLOPE * d2 : early * early <= d2 - 3847.2165714;
        const bool above_low =
            d2 > 42228.1334918 ? late * late >= d2 - 8100 : gap * gap >= d2 - 32400;
        return below_high && above_low;
    }
};

template <typename Test>
__device__ __forceinline__ bool linked(float4 a, float4 b) {
    return Test::passes(squared_length(a.x - b.x, a.y - b.y, a.z - b.z), a.w - b.w);
}

// box[axis] = the least and the greatest coordinate. The grid has a row of blocks for each axis.
__global__ void find_box(float2* box, float2* partials, unsigned* arrivals,
                         const float* __restrict__ hits, long long n) {
    const float* const coordinates = hits + blockIdx.y * n;
    const float any = coordinates[0];
    float2 range = make_float2(any, any);
    const auto include = [&](float low, float high) {
        range = make_float2(fminf(range.x, low), fmaxf(range.y, high));
    };
    const auto over_block = [&] {
        return make_float2(block_reduce(range.x, Min{}, any), block_reduce(range.y, Max{}, any));
    };
#pragma unroll 8
    for (long long i = global_thread(); i < n; i += grid_threads())
        include(coordinates[i], coordinates[i]);
    range = over_block();

    partials += blockIdx.y * gridDim.x;
    if (threadIdx.x == 0) partials[blockIdx.x] = range;
    if (!last_to_arrive(arrivals + blockIdx.y, gridDim.x)) return;
    for (int block = threadIdx.x; block < gridDim.x; block += blockDim.x) {
        const float2 partial = __ldcg(partials + block);
        include(partial.x, partial.y);
    }
    range = over_block();
    if (threadIdx.x == 0) box[blockIdx.y] = range;
}

// No hit in the box is linked to this one across a longer time.
template <typename Test>
__device__ __forceinline__ float reach_of(float4 hit, const float2* box) {
    constexpr float ROUNDING = 1.0001f;
    const auto farthest = [](float at, float2 range) { return fmaxf(at - range.x, range.y - at); };
    const float squared =
        squared_length(farthest(hit.x, box[0]), farthest(hit.y, box[1]), farthest(hit.z, box[2]));
    return Test::longest_gap(sqrtf(squared)) * ROUNDING;
}

// How many of the `most` neighbours of hit i, in the DIRECTION 1 or -1, can be within reach.
template <int DIRECTION>
__device__ __forceinline__ int neighbours_in_reach(const Hits& hits, int i, int most, float reach) {
    constexpr int STRIDE = 4;  // a few needless tests cost less than finding the exact end
    const float time = hits.time(i);
    for (int count = STRIDE; count < most; count += STRIDE)
        if (fabsf(hits.time(i + DIRECTION * (count + 1)) - time) > reach) return count;
    return most;
}
