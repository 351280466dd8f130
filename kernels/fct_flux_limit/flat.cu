#include "limiter.cuh"
#include "ocean.cuh"

template <typename Real, int WIDTH, int LEVELS>
__global__ void limit(Real* __restrict__ flux, const Real* __restrict__ plus,
                      const Real* __restrict__ minus, const int2* __restrict__ ends,
                      const int2* __restrict__ sides, const int* __restrict__ counts, int edges) {
    const Place<WIDTH, LEVELS> place;
    if (place.column >= edges) return;
    const int2 nodes = ends[place.column];
    const int layers_left = layers_beside(sides[place.column], counts) - place.level;
    if (layers_left <= 0) return;

    Real* const address = flux + place.index;
    Vector<Real, WIDTH> own = STREAMING ? load_streaming<WIDTH>(address)
                                        : *reinterpret_cast<Vector<Real, WIDTH>*>(address);
    const auto plus_a = place.gather(plus, nodes.x), minus_a = place.gather(minus, nodes.x);
    const auto plus_b = place.gather(plus, nodes.y), minus_b = place.gather(minus, nodes.y);
#pragma unroll
    for (int lane = 0; lane < WIDTH; ++lane)
        if (lane < layers_left)
            own[lane] = limited(own[lane], plus_a[lane], minus_a[lane], plus_b[lane], minus_b[lane]);
    if (STREAMING) store_streaming(address, own);
    else store_vector(address, own);
}
