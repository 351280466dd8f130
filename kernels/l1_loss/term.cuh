#pragma once

__device__ __forceinline__ float term(float a, float b) { return fabsf(a - b); }
