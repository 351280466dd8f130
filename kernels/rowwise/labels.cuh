// The labels of the cross-entropy.
#pragma once

__device__ __forceinline__ float not_a_number() { return __int_as_float(0x7fffffff); }

__device__ __forceinline__ bool names_a_column(long long label, long long length) {
    return 0 <= label && label < length;
}
