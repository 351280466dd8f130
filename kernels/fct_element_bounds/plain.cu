#include "largest.cuh"
#include "ocean.cuh"

template <typename Real>
__global__ void extremes(Real* bounds, const Real* upper, const Real* lower, const int* corners,
                         const int* counts, INDEX levels) {
    const INDEX element = blockIdx.x;
    const INDEX a = (corners[3 * element] - 1) * levels;
    const INDEX b = (corners[3 * element + 1] - 1) * levels;
    const INDEX c = (corners[3 * element + 2] - 1) * levels;
    const INDEX count = counts[element];

    const auto store = [&](INDEX level, Real high, Real low) {
        Real* const pair = bounds + 2 * (element * levels + level);
        if (STORE_WIDTH == 2) return store_vector<2>(pair, {{high, low}});
        pair[0] = high;
        pair[1] = low;
    };
    for_each_level<ITEMS, INDEX>(0, count - 1, [&](INDEX level) {
        store(level, larger(larger(upper[a + level], upper[b + level]), upper[c + level]),
              smaller(smaller(lower[a + level], lower[b + level]), lower[c + level]));
    });
    for_each_level<ITEMS, INDEX>(count, levels - 1, [&](INDEX level) {
        store(level, -largest_finite<Real>(), largest_finite<Real>());
    });
}
