// wgmma: four warps multiply a slice of 64 rows by one of N columns straight from shared memory,
// asynchronously.
#pragma once

#include "tensor.cuh"

// Describes the k-th slice, 32 bytes deep, of a tile of swizzled rows. Along k, a row holds all the
// slices of one m or n. Otherwise it holds 64 of m or n, and the next 64 lie one slab further.
template <bool ALONG_K>
__device__ __forceinline__ unsigned long long descriptor(unsigned tile, int slice) {
    constexpr unsigned SWIZZLE_128 = 1u << 30, EIGHT_ROWS = 8 * ROW_BYTES / 16;
    constexpr unsigned LEADING = ALONG_K ? 1 : SLAB_BYTES / 16;
    constexpr unsigned SLICE = (ALONG_K ? ROW_BYTES / SLICES : 16 * ROW_BYTES) / 16;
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
#define REGISTERS_64 \
    "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15," \
    "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define REGISTERS_96 REGISTERS_64 "," \
    "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define REGISTERS_128 REGISTERS_96 "," \
    "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define REGISTERS_160 REGISTERS_128 "," \
    "%64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79"
#define REGISTERS_192 REGISTERS_160 "," \
    "%80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95"
#define REGISTERS_224 REGISTERS_192 "," \
    "%96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111"
#define REGISTERS_256 REGISTERS_224 "," \
    "%112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
#define ACC_4(i) "+f"(acc[i]), "+f"(acc[i + 1]), "+f"(acc[i + 2]), "+f"(acc[i + 3])
#define ACC_16(i) ACC_4(i), ACC_4(i + 4), ACC_4(i + 8), ACC_4(i + 12)
#define ACC_64 ACC_16(0), ACC_16(16)
#define ACC_96 ACC_64, ACC_16(32)
#define ACC_128 ACC_96, ACC_16(48)
#define ACC_160 ACC_128, ACC_16(64)
#define ACC_192 ACC_160, ACC_16(80)
#define ACC_224 ACC_192, ACC_16(96)
#define ACC_256 ACC_224, ACC_16(112)
#if ELEMENT == FLOAT8_E4M3FN
#define TRANSPOSES(of_a, of_b) ""  // float8 operands must lie along k
#else
#define TRANSPOSES(of_a, of_b) ", %" #of_a ", %" #of_b
#endif
// The numbers after n are the positions of the operands that follow the accumulators.
#define WGMMA(n, keep_at, a_at, b_at, of_a, of_b)                                            \
    if constexpr (N == n)                                                                    \
        asm volatile("{ .reg .pred keep; setp.ne.b32 keep, %" #keep_at ", 0;"                \
                     "wgmma.mma_async.sync.aligned.m64n" #n PTX_DEPTH ".f32" PTX_TYPES       \
                     " {" REGISTERS_##n "}, %" #a_at ", %" #b_at ", keep, 1, 1"              \
                     TRANSPOSES(of_a, of_b) "; }"                                            \
                     : ACC_##n                                                               \
                     : "r"(int(keep)), "l"(a), "l"(b), "n"(int(!A_ALONG_K)), "n"(int(!B_ALONG_K)))

// acc = a b, plus their old value if `keep`. Lane 4 r + q of warp w holds, in acc[4 j] and
// acc[4 j + 1], columns 8 j + 2 q and the next of row 16 w + r; then the same of eight rows down.
template <int N, bool A_ALONG_K, bool B_ALONG_K>
__device__ __forceinline__ void wgmma(float* acc, unsigned long long a, unsigned long long b,
                                      bool keep) {
    static_assert(N % 32 == 0 && 64 <= N && N <= 256);
    WGMMA(64, 32, 33, 34, 35, 36);
    WGMMA(96, 48, 49, 50, 51, 52);
    WGMMA(128, 64, 65, 66, 67, 68);
    WGMMA(160, 80, 81, 82, 83, 84);
    WGMMA(192, 96, 97, 98, 99, 100);
    WGMMA(224, 112, 113, 114, 115, 116);
    WGMMA(256, 128, 129, 130, 131, 132);
}
