// Blocks have 256 threads. A result is stored only if it has a value that it never has, which
// keeps the work and costs no traffic.
constexpr int BLOCK = 256;
constexpr float NEVER = -12345.0f;

__device__ float total(float4 v) { return v.x + v.y + v.z + v.w; }

__device__ float read_tile(const float4* array) {
    const float4* tile = array + blockIdx.x * 4ll * BLOCK + threadIdx.x;
    return total(__ldg(tile)) + total(__ldg(tile + BLOCK)) + total(__ldg(tile + 2 * BLOCK)) +
           total(__ldg(tile + 3 * BLOCK));
}

extern "C" __global__ void read_one(float* sink, const float4* a) {
    if (read_tile(a) == NEVER) *sink = 1;
}

extern "C" __global__ void read_two(float* sink, const float4* a, const float4* b) {
    if (read_tile(a) + read_tile(b) == NEVER) *sink = 1;
}

extern "C" __global__ void copy(float4* b, const float4* a) {
    const long long i = blockIdx.x * static_cast<long long>(BLOCK) + threadIdx.x;
    b[i] = __ldg(a + i);
}

extern "C" __global__ void add(float4* c, const float4* a, const float4* b) {
    const long long i = blockIdx.x * static_cast<long long>(BLOCK) + threadIdx.x;
    const float4 x = __ldg(a + i), y = __ldg(b + i);
    c[i] = make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
}

template <typename T, typename MultiplyAdd>
__device__ void chains(float* sink, int steps, T seed, MultiplyAdd multiply_add) {
    T values[CHAINS], sum = 0;
    for (int chain = 0; chain < CHAINS; ++chain) values[chain] = seed + chain + threadIdx.x;
#pragma unroll 32
    for (int step = 0; step < steps; ++step)
        for (int chain = 0; chain < CHAINS; ++chain) values[chain] = multiply_add(values[chain], seed);
    for (int chain = 0; chain < CHAINS; ++chain) sum += values[chain];
    if (sum == static_cast<T>(-NEVER)) *sink = 1;
}

extern "C" __global__ void fma_fp32(float* sink, int steps) {
    chains(sink, steps, *sink, [](float value, float factor) { return value * factor + 1.0f; });
}

extern "C" __global__ void fma_fp64(float* sink, int steps) {
    chains<double>(sink, steps, *sink, [](double value, double factor) { return value * factor + 1.0; });
}

extern "C" __global__ void fma_fp16(float* sink, int steps) {
    chains(sink, steps, __float_as_uint(*sink), [](unsigned pair, unsigned factor) {
        asm("fma.rn.f16x2 %0, %0, %1, %1;" : "+r"(pair) : "r"(factor));
        return pair;
    });
}

#if __CUDA_ARCH__ >= 800
extern "C" __global__ void mma(float* sink, int steps) {
    const unsigned halves = __float_as_uint(*sink);
    float accumulators[CHAINS][4], sum = 0;
    for (int i = 0; i < 4 * CHAINS; ++i) accumulators[i / 4][i % 4] = i;
#pragma unroll 4
    for (int step = 0; step < steps; ++step)
        for (float(&d)[4] : accumulators)
            asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                         "{%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
                         : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                         : "r"(halves));
    for (int i = 0; i < 4 * CHAINS; ++i) sum += accumulators[i / 4][i % 4];
    if (sum == NEVER) *sink = 1;
}
#endif

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// The host spells out the lists of the 128 accumulators.
template <bool FLOAT8>
__device__ __forceinline__ void multiply_tiles(float* sink, int steps) {
    constexpr int WORDS = 256 * 64 / 2;  // 256 rows of 64 halves; A is the first 64 of them
    __shared__ alignas(1024) unsigned tile[WORDS];
    for (int i = threadIdx.x; i < WORDS; i += BLOCK) tile[i] = __float_as_uint(*sink);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();

    // Address, 1024 bytes between groups of eight rows, and the 128-byte swizzle.
    const unsigned long long descriptor =
        (__cvta_generic_to_shared(tile) & 0x3ffff) >> 4 | 1ull << 16 | 64ull << 32 | 1ull << 62;
    float accumulators[128] = {}, sum = 0;
    for (int step = 0; step < steps; step += 8) {
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
        for (int part = 0; part < 8; ++part) {
#define WGMMA(types, transposes)                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n256" types " {" ACCUMULATOR_REGISTERS \
                 "}, %128, %128, 1, 1, 1" transposes ";"                             \
                 : ACCUMULATOR_OPERANDS : "l"(descriptor + part % 4 * 2))
            if constexpr (FLOAT8) WGMMA("k32.f32.e4m3.e4m3", "");
            else WGMMA("k16.f32.f16.f16", ", 0, 0");
        }
        asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
        asm volatile("wgmma.wait_group.sync.aligned 0;" : ACCUMULATOR_OPERANDS::"memory");
    }
    for (float value : accumulators) sum += value;
    if (sum == NEVER) *sink = 1;
}

extern "C" __global__ void __launch_bounds__(BLOCK, 1) wgmma(float* sink, int steps) {
    multiply_tiles<false>(sink, steps);
}

extern "C" __global__ void __launch_bounds__(BLOCK, 1) wgmma_fp8(float* sink, int steps) {
    multiply_tiles<true>(sink, steps);
}
#endif
