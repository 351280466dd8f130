// wgmma: four warps multiply 64 x 16 by 16 x N straight from shared memory, asynchronously.
#pragma once

#include "tensor.cuh"

// Describes the k-th slice, 16 deep, of a tile of swizzled rows. Along k, a row holds all the
// slices of one m or n. Otherwise it holds 64 of m or n, and the next 64 lie one slab further.
template <bool ALONG_K>
__device__ __forceinline__ unsigned long long descriptor(unsigned tile, int slice) {
    constexpr unsigned SWIZZLE_128 = 1u << 30, EIGHT_ROWS = 8 * ROW_BYTES / 16;
    constexpr unsigned LEADING = ALONG_K ? 1 : SLAB_BYTES / 16;
    constexpr unsigned SLICE = (ALONG_K ? 16 * sizeof(half) : 16 * ROW_BYTES) / 16;
    const unsigned low = (tile & 0x3ffff) / 16 + slice * SLICE + (LEADING << 16);
    return static_cast<unsigned long long>(SWIZZLE_128 | EIGHT_ROWS) << 32 | low;
}

__device__ __forceinline__ void wgmma_begin() {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void wgmma_commit() {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int PENDING>
__device__ __forceinline__ void wgmma_wait() {
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the accumulators ahead of the wait for them.
template <int COUNT>
__device__ __forceinline__ void pin(float (&acc)[COUNT]) {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) asm volatile("" : "+f"(acc[i])::"memory");
}

// PTX wants every register spelt out.
#define REGISTERS_0 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15," \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define REGISTERS_1 \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47," \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define REGISTERS_2 \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79," \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define REGISTERS_3 \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111," \
    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define ACC_4(i) "+f"(acc[i]), "+f"(acc[i + 1]), "+f"(acc[i + 2]), "+f"(acc[i + 3])
#define ACC_16(i) ACC_4(i), ACC_4(i + 4), ACC_4(i + 8), ACC_4(i + 12)
#define ACC(group) ACC_16(32 * group), ACC_16(32 * group + 16)
#define WGMMA(n, registers, keep_operand, other_operands, ...)                                \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, " keep_operand ", 0;"                  \
                 "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32.f16.f16 {" registers "}, "   \
                 other_operands "; }"                                                         \
                 : __VA_ARGS__                                                                \
                 : "r"(int(keep)), "l"(a), "l"(b), "n"(int(!A_ALONG_K)), "n"(int(!B_ALONG_K)))

// acc = a b, plus their old value if `keep`. Lane 4 r + q of warp w holds, in acc[4 j] and
// acc[4 j + 1], columns 8 j + 2 q and the next of row 16 w + r; then the same of eight rows down.
template <int N, bool A_ALONG_K, bool B_ALONG_K>
__device__ __forceinline__ void wgmma(float* acc, unsigned long long a, unsigned long long b,
                                      bool keep) {
    static_assert(N == 64 || N == 128 || N == 192 || N == 256);
    if constexpr (N == 64)
        WGMMA(64, REGISTERS_0, "%32", "%33, %34, keep, 1, 1, %35, %36", ACC(0));
    else if constexpr (N == 128)
        WGMMA(128, REGISTERS_0 "," REGISTERS_1, "%64", "%65, %66, keep, 1, 1, %67, %68",
              ACC(0), ACC(1));
    else if constexpr (N == 192)
        WGMMA(192, REGISTERS_0 "," REGISTERS_1 "," REGISTERS_2, "%96",
              "%97, %98, keep, 1, 1, %99, %100", ACC(0), ACC(1), ACC(2));
    else
        WGMMA(256, REGISTERS_0 "," REGISTERS_1 "," REGISTERS_2 "," REGISTERS_3, "%128",
              "%129, %130, keep, 1, 1, %131, %132", ACC(0), ACC(1), ACC(2), ACC(3));
}
