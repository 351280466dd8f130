// What a mesh may hold. A column with any other number or level count becomes NaN throughout.
#pragma once

// Numbers start at 1.
__device__ __forceinline__ bool is_one_of(int count, int number) {
    return number >= 1 && number <= count;
}

__device__ __forceinline__ bool is_level_count(int count, int levels) {
    return count >= 0 && count - 1 <= levels;
}

__device__ __forceinline__ int layers_of(int level_count) { return max(level_count, 1) - 1; }
