// Reductions over a warp, a block and a grid. Every thread of the group must make the call,
// outside divergent code. Blocks are whole warps, of any number and in one or two dimensions.
#pragma once

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

struct Sum {
    template <typename T> __device__ T operator()(T a, T b) const { return a + b; }
};
struct Max {
    template <typename T> __device__ T operator()(T a, T b) const { return a > b ? a : b; }
};
struct Min {
    template <typename T> __device__ T operator()(T a, T b) const { return a < b ? a : b; }
};

// Over each aligned group of LANES lanes, a power of two. Every lane gets its group's result.
template <int LANES = WARP, typename T, typename Combine>
__device__ __forceinline__ T warp_reduce(T value, Combine combine) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

template <int LANES = WARP, typename T>
__device__ __forceinline__ T warp_sum(T value) {
    return warp_reduce<LANES>(value, Sum{});
}

// Every thread gets the result.
template <typename T, typename Combine>
__device__ __forceinline__ T block_reduce(T value, Combine combine, T identity) {
    __shared__ T of_warp[WARP];
    const int thread = threadIdx.y * blockDim.x + threadIdx.x;
    const int lane = thread % WARP;
    value = warp_reduce(value, combine);
    __syncthreads();  // an earlier call may still be reading
    if (lane == 0) of_warp[thread / WARP] = value;
    __syncthreads();
    return warp_reduce(lane < blockDim.x * blockDim.y / WARP ? of_warp[lane] : identity, combine);
}

template <typename T>
__device__ __forceinline__ T block_sum(T value) {
    return block_reduce(value, Sum{}, T(0));
}

// Thread i gets the block's sum of values[i]. Quicker than `block_sum`, but a block may call it only
// once, and must be THREADS in one dimension.
template <int THREADS, typename T, int COUNT>
__device__ __forceinline__ T block_sums_once(const T (&values)[COUNT]) {
    constexpr int WARPS = THREADS / WARP;
    __shared__ __align__(16) T of_warp[COUNT][WARPS];
    T sums[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) sums[i] = warp_sum(values[i]);
#pragma unroll
    for (int i = 0; i < COUNT; ++i)
        if (threadIdx.x % WARP == 0) of_warp[i][threadIdx.x / WARP] = sums[i];
    __syncthreads();
    if (threadIdx.x >= COUNT) return 0;
    T chains[4] = {};  // a few wide loads and short chains take less time than five shuffles
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) chains[warp % 4] += of_warp[threadIdx.x][warp];
    return (chains[0] + chains[1]) + (chains[2] + chains[3]);
}

// The sum of values that other blocks wrote, read past this multiprocessor's stale L1.
template <typename T>
__device__ __forceinline__ T block_sum_of(const T* values, long long count) {
    T sum = 0;
#pragma unroll 4
    for (long long i = threadIdx.x; i < count; i += blockDim.x) sum += __ldcg(values + i);
    return block_sum(sum);
}

// True in the last of `blocks` blocks to get here, which then sees what thread 0 of each of the
// others wrote before the call. `arrivals` starts at zero and is left at zero.
__device__ __forceinline__ bool last_to_arrive(unsigned* arrivals, unsigned blocks) {
    unsigned earlier = 0;
    if (threadIdx.x == 0)
        asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
                     : "=r"(earlier)
                     : "l"(arrivals), "r"(blocks - 1)
                     : "memory");
    return __syncthreads_or(threadIdx.x == 0 && earlier == blocks - 1);
}

// *result = scale * the sum of `value` over the grid, added in the same order on every call.
// `partials` has an entry for each block.
template <typename Result, typename T>
__device__ __forceinline__ void grid_sum(Result* result, T value, double scale, T* partials,
                                         unsigned* arrivals) {
    value = block_sum(value);
    if (threadIdx.x == 0) partials[blockIdx.x] = value;
    if (!last_to_arrive(arrivals, gridDim.x)) return;
    const T total = block_sum_of(partials, gridDim.x);
    if (threadIdx.x == 0) *result = static_cast<Result>(total * scale);
}
