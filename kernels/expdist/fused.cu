// Bound by the float64 unit, so the division and the exponential are written out with the fewest
// float64 instructions that keep 14 digits. Every pair is evaluated, however small its term.
//
// operation.py generates DEGREE, POWERS and POLYNOMIAL ahead of this text.
#include "points.cuh"
#include "reduce.cuh"

constexpr int ENTRIES = 1 << TABLE_BITS;
constexpr double STEP = 0.693147180559945309417 / ENTRIES;  // of the exponent, between entries
constexpr int STAGED = 256;                                 // points of B in shared memory
constexpr int UNROLLED = UNROLL;                            // a pragma expands no macros

struct Point {
    double x, y, scale;  // the scale is multiplied by STEP, so that quotients count steps
};

__device__ __forceinline__ Point load_point(const double* xy, const double* scales, int count, int i) {
    const double x = xy[i], y = xy[count + i];
    return {x, y, checked_scale(x, y, scales[i]) * STEP};
}

// A 20-bit reciprocal and one correction of third order.
__device__ __forceinline__ double divide(double numerator, double denominator) {
    double reciprocal;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(reciprocal) : "d"(denominator));
    const double error = fma(-denominator, reciprocal, 1.0);
    const double quotient = numerator * reciprocal;
    return fma(quotient, fma(error, error, error), quotient);
}

// sum + exp(-steps * STEP), as a power of two, an entry of the table and a polynomial.
__device__ __forceinline__ double add_exponential(double sum, double steps, const double* powers) {
    constexpr double ROUNDER = 0x1.8p52;  // adding it leaves the nearest integer in the low word
    const double shifted = ROUNDER - steps;
    const int whole = __double2loint(shifted);
    const double fraction = (ROUNDER - shifted) - steps;
    double polynomial = POLYNOMIAL[DEGREE];
#pragma unroll
    for (int k = DEGREE - 1; k >= 0; --k) polynomial = fma(polynomial, fraction, POLYNOMIAL[k]);

    // High words compare like their numbers, NaN included, and on the float32 unit.
    const auto high = [](double value) { return __int_as_float(__double2hiint(value)); };
    const bool underflows = high(steps) >= high(1022.0 * ENTRIES);
    const double entry = powers[whole & (ENTRIES - 1)];
    const int exponent = (whole >> TABLE_BITS) << 20;
    const double power = __hiloint2double(__double2hiint(entry) + exponent, __double2loint(entry));
    return fma(underflows ? 0 : power, polynomial, sum);
}

// A block takes BLOCK * TILE points of A, held in registers, and `slice` points of B.
__global__ void __launch_bounds__(BLOCK)
overlap_of(double* overlap, const double* __restrict__ A, const double* __restrict__ B,
           const double* __restrict__ a, const double* __restrict__ b, double* partials,
           unsigned* arrivals, int m, int n, int slice) {
    __shared__ double powers[ENTRIES];
    __shared__ Point staged[STAGED];
    const int tiles = (m + BLOCK * TILE - 1) / (BLOCK * TILE);
    const int first_i = blockIdx.x % tiles * BLOCK * TILE + threadIdx.x;
    const int first_j = blockIdx.x / tiles * slice, last_j = min(first_j + slice, n);

    Point own[TILE];
#pragma unroll
    for (int k = 0; k < TILE; ++k) own[k] = load_point(A, a, m, min(first_i + k * BLOCK, m - 1));
    for (int i = threadIdx.x; i < ENTRIES; i += BLOCK) powers[i] = POWERS[i];

    double acc[TILE] = {};
    for (int start = first_j; start < last_j; start += STAGED) {
        const int count = min(STAGED, last_j - start);
        if (start > first_j) __syncthreads();
        for (int j = threadIdx.x; j < count; j += BLOCK) staged[j] = load_point(B, b, n, start + j);
        __syncthreads();
#pragma unroll(UNROLLED)
        for (int j = 0; j < count; ++j) {
            const Point other = staged[j];
#pragma unroll
            for (int k = 0; k < TILE; ++k) {
                const double dx = own[k].x - other.x, dy = own[k].y - other.y;
                const double steps = divide(dx * dx + dy * dy, own[k].scale + other.scale);
                acc[k] = add_exponential(acc[k], steps, powers);
            }
        }
    }

    double sum = 0;
#pragma unroll
    for (int k = 0; k < TILE; ++k)
        if (first_i + k * BLOCK < m) sum += acc[k];
    grid_sum(overlap, sum, 1.0, partials, arrivals);
}
