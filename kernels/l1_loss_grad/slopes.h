// For CUDA and for C.
#pragma once

DEVICE static inline float slope_a(float a, float b) { return (a > b) - (a < b); }
DEVICE static inline float slope_b(float a, float b) { return slope_a(b, a); }
