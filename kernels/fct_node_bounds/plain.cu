#include "ocean.cuh"

template <typename Real>
__global__ void bounds(Real* upper, Real* lower, const Real* low_order, const Real* tracer,
                       const int* counts, INDEX levels) {
    const INDEX node = blockIdx.x;
    for_each_level<ITEMS, INDEX>(0, counts[node] - 1, [&](INDEX level) {
        const INDEX i = node * levels + level;
        const Real a = low_order[i], b = tracer[i];
        upper[i] = larger(a, b);
        lower[i] = smaller(a, b);
    });
}
