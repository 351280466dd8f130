#include "largest.cuh"
#include "ocean.cuh"

template <typename Real, int WIDTH>
__device__ __forceinline__ void store(Real* address, const Vector<Real, WIDTH>& vector) {
    if (STREAMING) store_streaming(address, vector);
    else store_vector(address, vector);
}

template <typename Real, int WIDTH, int LEVELS>
__global__ void extremes(Real* __restrict__ bounds, const Real* __restrict__ upper,
                         const Real* __restrict__ lower, const int* __restrict__ corners,
                         const int* __restrict__ counts, int elements) {
    const Place<WIDTH, LEVELS> place;
    if (place.column >= elements) return;
    const int layers = counts[place.column] - 1;
    int nodes[3];
#pragma unroll
    for (int corner = 0; corner < 3; ++corner) nodes[corner] = corners[3 * place.column + corner];

    Vector<Real, WIDTH> high[3] = {}, low[3] = {};
    if (place.level < layers) {
#pragma unroll
        for (int corner = 0; corner < 3; ++corner) {
            high[corner] = place.gather(upper, nodes[corner]);
            low[corner] = place.gather(lower, nodes[corner]);
        }
    }
    const auto pair_at = [&](int lane) -> Vector<Real, 2> {
        if (place.level + lane >= layers) return {{-largest_finite<Real>(), largest_finite<Real>()}};
        return {{max(max(high[0][lane], high[1][lane]), high[2][lane]),
                 min(min(low[0][lane], low[1][lane]), low[2][lane])}};
    };
    const auto is_written = [&](int lane) {
        return place.level + lane != layers && place.level + lane != LEVELS - 1;
    };

    constexpr int JOINED = WIDTH > 1 && sizeof(Real) == 4 ? 2 : 1;  // levels in a 16-byte store
#pragma unroll
    for (int lane = 0; lane < WIDTH; lane += JOINED) {
        Real* const address = bounds + 2 * (place.index + lane);
        if constexpr (JOINED == 2) {
            const auto first = pair_at(lane), second = pair_at(lane + 1);
            if (!is_written(lane + 1)) {
                if (is_written(lane)) store(address, first);
            } else if (!is_written(lane)) {
                store(address + 2, second);
            } else {
                store<Real, 4>(address, {{first[0], first[1], second[0], second[1]}});
            }
        } else if (is_written(lane)) {
            store(address, pair_at(lane));
        }
    }
}
