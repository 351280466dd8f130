#pragma once

// `ends` is the inclusive prefix sum of the segments' lengths.
__device__ __forceinline__ int segment_start(const int* ends, int segment) {
    return segment > 0 ? ends[segment - 1] : 0;
}
