// Tensors as the main loops address them: in global memory, and as swizzled tiles in shared memory.
#pragma once

#include "element.cuh"

constexpr int ROW_BYTES = 128;  // in shared memory a tile is a stack of rows of BK elements
constexpr int UNIT_BYTES = 16;  // what the swizzle moves as one
constexpr int SLAB_BYTES = 64 * ROW_BYTES;
constexpr int BK = ROW_BYTES / sizeof(Element);     // the depth of one step
constexpr int PACK = UNIT_BYTES / sizeof(Element);  // elements in a unit
constexpr int SLICES = 4;                           // tensor instructions along k in one step

// Sums of float8 products keep too few bits, so each step's is added to a float32 total.
constexpr bool PROMOTES = sizeof(Element) == 1;

#if ELEMENT == FLOAT8_E4M3FN
#define PTX_DEPTH "k32"
#define PTX_TYPES ".e4m3.e4m3"
#elif ELEMENT == BFLOAT16
#define PTX_DEPTH "k16"
#define PTX_TYPES ".bf16.bf16"
#else
#define PTX_DEPTH "k16"
#define PTX_TYPES ".f16.f16"
#endif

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
