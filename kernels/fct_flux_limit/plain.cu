#include "limiter.cuh"
#include "ocean.cuh"

template <typename Real>
__global__ void limit(Real* flux, const Real* plus, const Real* minus, const int2* ends,
                      const int2* sides, const int* counts, INDEX levels) {
    const INDEX edge = blockIdx.x;
    const INDEX a = (ends[edge].x - 1) * levels, b = (ends[edge].y - 1) * levels;
    for_each_level<ITEMS, INDEX>(0, layers_beside(sides[edge], counts), [&](INDEX level) {
        Real& own = flux[edge * levels + level];
        own = limited(own, plus[a + level], minus[a + level], plus[b + level], minus[b + level]);
    });
}
