#include "ocean.cuh"

template <typename Real, int WIDTH, int LEVELS>
__global__ void bounds(Real* __restrict__ upper, Real* __restrict__ lower,
                       const Real* __restrict__ low_order, const Real* __restrict__ tracer,
                       const int* __restrict__ counts, int nodes) {
    const Place<WIDTH, LEVELS> place;
    if (place.column >= nodes) return;
    const int layers_left = counts[place.column] - 1 - place.level;
    if (layers_left <= 0) return;

    const auto a = load_vector<WIDTH>(low_order + place.index);
    const auto b = load_vector<WIDTH>(tracer + place.index);
    Vector<Real, WIDTH> larger, smaller;
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane) {
        larger[lane] = max(a[lane], b[lane]);
        smaller[lane] = min(a[lane], b[lane]);
    }
    store_first(upper + place.index, larger, layers_left);
    store_first(lower + place.index, smaller, layers_left);
}
