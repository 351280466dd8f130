#include "limiter.cuh"
#include "ocean.cuh"

template <typename Real>
__global__ void limit(Real* flux, const Real* plus, const Real* minus, const int2* ends,
                      const int2* sides, const int* counts, int nodes, int elements, INDEX levels) {
    const INDEX edge = blockIdx.x;
    const int layers = layers_beside(ends[edge], sides[edge], counts, nodes, elements, levels);
    if (layers == NO_EDGE) return fill_with_nan(flux + edge * levels, levels);
    const INDEX a = (ends[edge].x - 1) * levels, b = (ends[edge].y - 1) * levels;
    for_each_level<ITEMS, INDEX>(0, layers, [&](INDEX level) {
        Real& own = flux[edge * levels + level];
        own = limited(own, plus[a + level], minus[a + level], plus[b + level], minus[b + level]);
    });
}
