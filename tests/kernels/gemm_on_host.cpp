// The index arithmetic of the half-precision products, driven by a plain loop on the CPU.
#include <algorithm>
#include <cstring>
#include <vector>

#define __device__
#define __global__ static
#define __forceinline__ inline
using std::max, std::min;
using Half = short;
using Element = Half;
unsigned __umulhi(unsigned a, unsigned b) { return 1ULL * a * b >> 32; }
void pack_rows(...) {}

#include "convolution.cuh"
#include "matrix.cuh"

template <typename At>
double element(const double* tensor, const Extents& extents, At at) {
    return extents.contains(at) ? *extents.address(tensor, at) : 0;
}

// Adds every piece of work to `out`, and counts in `visits` how often a tile's first share did.
template <typename Problem>
void run(const double* a, const Extents& a_extents, const double* b, const Extents& b_extents,
         double* out, int* visits, const Extents& out_extents, const void* fields,
         const Schedule& schedule, int tile_m, int tile_n) {
    const Problem& problem = *static_cast<const Problem*>(fields);
    for (int piece = 0; piece < schedule.pieces; ++piece) {
        Work work = schedule.work<1, 1>(piece);
        work.m *= tile_m, work.n *= tile_n;
        const int first = work.first_step * BK, depth = problem.steps(work) * BK;
        std::vector<double> left, right;
        for (int m = work.m; m < work.m + tile_m; ++m)
            for (int k = first; k < first + depth; ++k)
                left.push_back(element(a, a_extents, problem.a(work, m, k)));
        for (int n = work.n; n < work.n + tile_n; ++n)
            for (int k = first; k < first + depth; ++k)
                right.push_back(element(b, b_extents, problem.b(work, n, k)));
        for (int m = 0; m < tile_m; ++m)
            for (int n = 0; n < tile_n; ++n) {
                const Place at = problem.out(work.m + m, work.n + n);
                if (!out_extents.contains(at)) continue;
                double sum = 0;
                for (int k = 0; k < depth; ++k) sum += left[m * depth + k] * right[n * depth + k];
                *out_extents.address(out, at) += sum;
                *out_extents.address(visits, at) += work.split == 0;
            }
    }
}

// What the kernel `unfold` writes.
extern "C" void unfold(double* rows, const double* images, const Extents& extents,
                       const Windows& windows, int count, int length) {
    for (int window = 0; window < count; ++window)
        for (int entry = 0; entry < length; ++entry)
            *rows++ = element(images, extents, windows.pixel(window, entry));
}

extern "C" auto* runner(const char* problem) {
    if (strstr(problem, "Matrix<1, 0,")) return run<Matrix<1, 0>>;
    if (strstr(problem, "Matrix<1, 1,")) return run<Matrix<1, 1>>;
    if (strstr(problem, "Matrix<0, 0,")) return run<Matrix<0, 0>>;
    if (!strcmp(problem, "Forward")) return run<Forward>;
    if (!strcmp(problem, "Pointwise")) return run<Pointwise>;
    if (!strcmp(problem, "InputGradient")) return run<InputGradient>;
    return run<WeightGradient>;
}
