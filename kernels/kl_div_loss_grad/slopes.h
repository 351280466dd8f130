// For CUDA and for C.
#pragma once

DEVICE static inline float slope_a(float log_q, float p) { return -p; }

// The derivative of p ln p is written as PyTorch has it, so that p = 0 gives NaN.
DEVICE static inline float slope_b(float log_q, float p) { return logf(p) + p / p - log_q; }
