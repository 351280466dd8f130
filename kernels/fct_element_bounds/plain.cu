#include "triangle.cuh"
#include "ocean.cuh"

template <typename Real>
__global__ void extremes(Real* bounds, const Real* upper, const Real* lower, const int* corners,
                         const int* counts, int nodes, INDEX levels) {
    const INDEX element = blockIdx.x;
    const int own[] = {corners[3 * element], corners[3 * element + 1], corners[3 * element + 2]};
    const int count = counts[element];
    if (!is_triangle(own, nodes, count, levels))
        return fill_with_nan(bounds + 2 * element * levels, 2 * levels);
    const INDEX a = (own[0] - 1) * levels, b = (own[1] - 1) * levels, c = (own[2] - 1) * levels;

    const auto store = [&](INDEX level, Real high, Real low) {
        Real* const pair = bounds + 2 * (element * levels + level);
        if (STORE_WIDTH == 2) return store_vector<2>(pair, {{high, low}});
        pair[0] = high;
        pair[1] = low;
    };
    for_each_level<ITEMS, INDEX>(0, layers_of(count), [&](INDEX level) {
        store(level, larger(larger(upper[a + level], upper[b + level]), upper[c + level]),
              smaller(smaller(lower[a + level], lower[b + level]), lower[c + level]));
    });
    for_each_level<ITEMS, INDEX>(count, levels - 1, [&](INDEX level) {
        store(level, -largest_finite<Real>(), largest_finite<Real>());
    });
}
