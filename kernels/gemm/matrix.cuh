// The matrix product as a Problem (see problem.cuh). The forward product is Matrix<true, false>,
// the gradient of A is Matrix<true, true>, and that of B is Matrix<false, false>.
#pragma once

#include "pack.cuh"
#include "problem.cuh"

// The mask is the forward product's result.
__global__ void pack(Element* packed, const Element* source, const float* mask, long long rows,
                     int columns) {
    pack_rows(packed, source, mask, rows, columns);
}
