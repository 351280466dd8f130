// `ends` is the inclusive prefix sum of the lengths of segments in `size` entries. Whatever it
// holds, no segment reaches outside them.
#pragma once

__device__ __forceinline__ int segment_end(const int* ends, int segment, int size) {
    return min(max(ends[segment], 0), size);
}

__device__ __forceinline__ int segment_start(const int* ends, int segment, int size) {
    return segment > 0 ? segment_end(ends, segment - 1, size) : 0;
}
