// The copy that makes an operand fit for 16-byte loads, and applies ReLU's mask to a gradient.
#pragma once

#include "overlap.cuh"
#include "tensor.cuh"
#include "vector.cuh"

// Elements [column, column + PACK) of a row, with zeros past its end.
template <typename T>
__device__ __forceinline__ void load_padded(T (&values)[PACK], const T* row, int column,
                                            int columns) {
    constexpr int WIDTH = 16 / sizeof(T);
    if (column + PACK <= columns && reinterpret_cast<size_t>(row) % 16 == 0) {
#pragma unroll
        for (int i = 0; i < PACK; i += WIDTH) {
            const auto loaded = load_vector<WIDTH>(row + column + i);
            memcpy(values + i, &loaded, sizeof(loaded));
        }
    } else {
#pragma unroll
        for (int i = 0; i < PACK; ++i) values[i] = column + i < columns ? row[column + i] : T{};
    }
}

// Pads each row with zeros to a multiple of PACK. With `mask`, keeps only where that is positive.
template <typename Mask>
__device__ __forceinline__ void pack_rows(Element* packed, const Element* source, const Mask* mask,
                                          long long rows, int columns) {
    allow_next_launch();
    // The two operands are packed side by side, and the product only waits for the second.
    if (global_thread() == grid_threads() - 1) wait_for_previous_launch();
    const int packs = (columns + PACK - 1) / PACK;
    const long long row = global_thread() / packs;
    const int column = global_thread() % packs * PACK;
    if (row >= rows) return;

    Vector<Element, PACK> kept;
    load_padded(kept.values, source + row * columns, column, columns);
    if (mask) {
        Mask activations[PACK];
        load_padded(activations, mask + row * columns, column, columns);
#pragma unroll
        for (int i = 0; i < PACK; ++i) kept[i] = float(activations[i]) > 0 ? kept[i] : Element{};
    }
    store_vector(packed + global_thread() * PACK, kept);
}
