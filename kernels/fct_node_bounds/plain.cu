#include "ocean.cuh"

template <typename Real>
__global__ void bounds(Real* upper, Real* lower, const Real* low_order, const Real* tracer,
                       const int* counts, INDEX levels) {
    const INDEX node = blockIdx.x;
    const int count = counts[node];
    if (!is_level_count(count, levels))
        return fill_with_nan(upper + node * levels, levels), fill_with_nan(lower + node * levels, levels);
    for_each_level<ITEMS, INDEX>(0, layers_of(count), [&](INDEX level) {
        const INDEX i = node * levels + level;
        const Real a = low_order[i], b = tracer[i];
        upper[i] = larger(a, b);
        lower[i] = smaller(a, b);
    });
}
