// Tensors as the main loops address them: in global memory, and as swizzled tiles in shared memory.
#pragma once

#include <cuda_fp16.h>

constexpr int BK = 64;          // the depth of one step
constexpr int ROW_BYTES = 128;  // in shared memory a tile is a stack of rows of BK halves
constexpr int UNIT_BYTES = 16;  // what the swizzle moves as one
constexpr int SLAB_BYTES = 64 * ROW_BYTES;

// Division by a number that is known at launch, as a multiplication. For dividends below 2^31.
struct Divisor {
    int value;
    unsigned multiplier, shift;

    struct Result { int quotient, remainder; };
    __device__ Result divide(int dividend) const {
        const int quotient = (__umulhi(dividend, multiplier) + dividend) >> shift;
        return {quotient, dividend - quotient * value};
    }
};

// An element of a tensor [rows, planes, columns]. A matrix has one plane; filters, one a tap.
struct Place { int row, plane, column; };

// An element of images [count, height, width, channels]: a window's corner and a tap within it.
struct Pixel { int image, y, x, tap_y, tap_x, channel; };

// The extents of either kind of tensor. The first kind has a height of one.
struct Extents {
    unsigned rows, height, planes, columns;

    __device__ bool contains(Place at) const {
        return at.row < rows && at.plane < planes && at.column < columns;
    }
    // In bytes and in this order, the step from row to row is a single instruction.
    template <typename T>
    __device__ T* address(T* tensor, Place at) const {
        const unsigned row_bytes = planes * columns * sizeof(T);
        const size_t in_first_row = size_t(tensor + (at.plane * columns + at.column));
        return reinterpret_cast<T*>(in_first_row + size_t(unsigned(at.row)) * row_bytes);
    }
    __device__ bool contains(Pixel at) const {
        return at.y + at.tap_y < height && contains(Place{at.image, at.x + at.tap_x, at.channel});
    }
    template <typename T>
    __device__ T* address(T* tensor, Pixel at) const {
        const int row = at.image * height + at.y + at.tap_y;
        return address(tensor, Place{row, at.x + at.tap_x, at.channel});
    }
};

// The 128-byte swizzle: the same unit of eight neighbouring rows lies in eight different banks.
__device__ __forceinline__ unsigned swizzled(unsigned row, unsigned unit) {
    return row * ROW_BYTES + (unit ^ row % 8) * UNIT_BYTES;
}

// act(scale * sum). Unlike fmaxf, this keeps a NaN.
struct Finish {
    float scale, floor;

    __device__ Finish(const float* scale, bool relu)
        : scale(*scale), floor(relu ? 0.0f : __int_as_float(0xff800000)) {}
    __device__ float operator()(float sum) const {
        const float value = sum * scale;
#if __CUDA_ARCH__ >= 800
        float result;
        asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(value), "f"(floor));
        return result;
#else
        return value < floor ? floor : value;
#endif
    }
};
