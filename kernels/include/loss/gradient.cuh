// The gradients of scale * Σ term(a[i], b[i]), times *g. The including file defines `slope_a` and
// `slope_b`, the derivatives of the term.
#pragma once
#include "loss/gradient_store.cuh"

template <int WIDTH, bool BOTH>
__global__ void gradients(float* da, float* db, const float* a, const float* b, const float* g,
                          long long n, float scale) {
    const float weight = __ldg(g) * scale;
    store_gradients<WIDTH, BOTH>(da, db, a, b, n, global_thread(), grid_threads(), [=](float x, float y) {
        return float2{weight * slope_a(x, y), weight * slope_b(x, y)};
    });
}
