// Runs of neighbouring pixels in registers. They move WIDTH at a time, so WIDTH must divide the
// row's length and the first column.
#pragma once
#include "vector.cuh"

template <typename T>
__device__ __forceinline__ T* row_of(T* image, int y, int length) {
    return image + static_cast<long long>(y) * length;
}

// Pixels x to x + COUNT - 1 of a row, and zeros beyond its end.
template <int WIDTH, int COUNT>
__device__ __forceinline__ void load_run(float (&run)[COUNT], const float* row, int x, int length) {
#pragma unroll
    for (int first = 0; first < COUNT; first += WIDTH) {
        Vector<float, WIDTH> pixels = {};
        if (x + first < length) pixels = load_vector<WIDTH>(row + x + first);
#pragma unroll
        for (int i = first; i < first + WIDTH && i < COUNT; ++i) run[i] = pixels[i - first];
    }
}

// Pixels beyond the row's end are dropped.
template <int WIDTH, int COUNT>
__device__ __forceinline__ void store_run(float* row, int x, int length, const float (&run)[COUNT]) {
    static_assert(COUNT % WIDTH == 0);
#pragma unroll
    for (int first = 0; first < COUNT; first += WIDTH) {
        Vector<float, WIDTH> pixels;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) pixels[i] = run[first + i];
        if (x + first < length) store_vector(row + x + first, pixels);
    }
}

// From shared memory, at a multiple of 16 bytes. Reads on to the next such multiple.
template <int COUNT>
__device__ __forceinline__ void load_shared_run(float (&run)[COUNT], const float* first) {
#pragma unroll
    for (int i = 0; i < COUNT; i += 4) {
        const auto pixels = *reinterpret_cast<const Vector<float, 4>*>(first + i);
#pragma unroll
        for (int lane = 0; lane < 4 && i + lane < COUNT; ++lane) run[i + lane] = pixels[lane];
    }
}

// acc[x] += window[x + i] * weights[i], over all TAPS values of i.
template <int TAPS, int COUNT>
__device__ __forceinline__ void correlate(float (&acc)[COUNT],
                                          const float (&window)[COUNT + TAPS - 1],
                                          const float* weights) {
#pragma unroll
    for (int i = 0; i < TAPS; ++i)
#pragma unroll
        for (int x = 0; x < COUNT; ++x) acc[x] += window[x + i] * weights[i];
}
