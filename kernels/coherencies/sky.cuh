#pragma once

constexpr float TURN = 6.283185307179586f;

// A view of the array with a column for each source.
struct Sources {
    enum Row { EAST, NORTH, UP, FLUX, REFERENCE_FLUX, REFERENCE_FREQUENCY, A1, A2, A3 };
    const float* values;
    int count;

    __device__ float at(Row row, int k) const { return values[row * count + k]; }

    __device__ float4 direction(int k) const {
        return make_float4(at(EAST, k), at(NORTH, k), at(UP, k), 0);
    }

    __device__ float intensity(int k, float frequency, int n_channels) const {
        if (n_channels == 1) return at(FLUX, k);
        const float r = logf(frequency / at(REFERENCE_FREQUENCY, k));
        return at(REFERENCE_FLUX, k) * expf(r * (at(A1, k) + r * (at(A2, k) + r * at(A3, k))));
    }
};

// A pair of stations at one time.
struct Baseline {
    float u, v, w;  // times 2π
    int2 stations;
    int time;

    __device__ Baseline(int row, const float* baselines, const int2* pairs, int n_rows, int n_times)
        : u(TURN * baselines[row]),
          v(TURN * baselines[n_rows + row]),
          w(TURN * baselines[2 * n_rows + row]),
          stations(pairs[row]),
          time(row / (n_rows / n_times)) {}

    __device__ float delay(float4 direction) const {
        return u * direction.x + v * direction.y + w * direction.z;
    }
};

// An unpolarised source gives a diagonal 2 x 2 matrix.
__device__ __forceinline__ void store_visibility(float4* visibilities, long long index, float2 sum) {
    visibilities[2 * index] = make_float4(sum.x, sum.y, 0, 0);
    visibilities[2 * index + 1] = make_float4(0, 0, sum.x, sum.y);
}
