#pragma once

#include "../rowwise/labels.cuh"
#include "../rowwise/summaries.cuh"
#include "element.cuh"

// The logit that a row's label names. A label outside the row spoils the loss.
__device__ __forceinline__ float target_of(const Element* row, long long label, long long length) {
    return names_a_column(label, length) ? float(row[label]) : not_a_number();
}

__device__ __forceinline__ void store_row(float* loss, float* lse, Exponentials row, float target,
                                          bool is_ignored) {
    const float rest = logf(row.sum);
    *lse = row.largest + rest;
    *loss = is_ignored ? 0 : row.largest - target + rest;  // huge logits cancel first
}
