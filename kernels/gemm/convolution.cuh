// Convolution and its gradients as Problems (see problem.cuh): matrix products over windows that
// are never written out.
#pragma once

#include "pack.cuh"
#include "problem.cuh"

// Windows that slide over images, numbered row by row.
struct Windows {
    Divisor down, across;  // windows in a column and in a row of one image
    Divisor tap_span;      // a tap's channels, rounded up so that no load straddles two taps
    Divisor filter_width;
    int filter_height, images;
    int stride, first_y, first_x;

    __device__ Pixel corner(int window) const {
        const auto [line, x] = across.divide(window);
        const auto [image, y] = down.divide(line);
        return {image, first_y + y * stride, first_x + x * stride, 0, 0, 0};
    }

    // `entry` runs over taps, then channels. Past the last tap lie zeros.
    __device__ Pixel pixel(int window, int entry) const {
        const auto [tap, channel] = tap_span.divide(entry);
        const auto [tap_y, tap_x] = filter_width.divide(tap);
        const Pixel at = corner(window);
        return {tap_y < filter_height ? at.image : images, at.y, at.x, tap_y, tap_x, channel};
    }

    __device__ Place weight(int filter, int entry) const {
        const auto [tap, channel] = tap_span.divide(entry);
        return {filter, tap, channel};
    }
};

// y[window, filter] = the sum over entries of x[window, entry] w[filter, entry].
struct Forward {
    using Output = Half;
    static constexpr bool A_ALONG_K = true, B_ALONG_K = true, ACCUMULATES = false;
    Windows windows;

    __device__ Pixel a(const Work&, int m, int k) const { return windows.pixel(m, k); }
    __device__ Place b(const Work&, int n, int k) const { return windows.weight(n, k); }
    __device__ Place out(int m, int n) const { return {m, 0, n}; }
    __device__ int steps(const Work& work) const { return work.steps; }
};

// The same where each pixel is a window. The TMA fetches plain rows sooner than windows.
using Pointwise = Matrix<true, true, Half>;

// dw[filter, entry] += the sum over windows of g[window, filter] x[window, entry].
struct WeightGradient {
    using Output = float;
    static constexpr bool A_ALONG_K = false, B_ALONG_K = false, ACCUMULATES = true;
    Windows windows;

    __device__ Place a(const Work&, int m, int k) const { return {k, 0, m}; }
    __device__ Pixel b(const Work&, int n, int k) const { return windows.pixel(k, n); }
    __device__ Place out(int m, int n) const { return windows.weight(m, n); }
    __device__ int steps(const Work& work) const { return work.steps; }
};

// With stride u, the pixels of x fall into u * u phases, and only every u-th tap reaches a phase.
// Each phase is thus a convolution of g, with stride one and no multiplication by zero.
// Rows are the pixels of one phase; columns run over phases, then channels.
struct InputGradient {
    using Output = Half;
    static constexpr bool A_ALONG_K = true, B_ALONG_K = false, ACCUMULATES = false;
    Windows windows;     // over g; a tap spans the filters
    Divisor phase_span;  // the channels, rounded up to whole tiles
    Divisor stride;
    int padding, height, width;

    // Along one axis, tap `first + i * u` of a phase reads g at `shift - i` from its own position.
    struct Taps { int first, count, shift; };
    struct Phase { Taps y, x; };
    struct Entry { int i_y, i_x, filter; bool exists; };

    __device__ Taps taps(int phase, int filter_size) const {
        const auto [shift, first] = stride.divide(phase + padding);
        return {first, stride.divide(filter_size - first + stride.value - 1).quotient, shift};
    }
    __device__ Phase phase(const Work& work) const {
        const auto [y, x] = stride.divide(phase_span.divide(work.n).quotient);
        return {taps(y, windows.filter_height), taps(x, windows.filter_width.value)};
    }
    __device__ Entry entry(const Phase& phase, int k) const {
        const auto [tap, filter] = windows.tap_span.divide(k);
        const unsigned across = max(phase.x.count, 1);
        return {int(tap / across), int(tap % across), filter, tap < phase.y.count * phase.x.count};
    }

    __device__ Pixel a(const Work& work, int m, int k) const {
        const Phase of = phase(work);
        const Entry in = entry(of, k);
        const Pixel at = windows.corner(m);
        if (!in.exists) return {windows.images, at.y, at.x, 0, 0, 0};
        const int tap_y = of.y.shift - in.i_y - windows.first_y;
        const int tap_x = of.x.shift - in.i_x - windows.first_x;
        return {at.image, at.y, at.x, tap_y, tap_x, in.filter};
    }
    __device__ Place b(const Work& work, int n, int k) const {
        const Phase of = phase(work);
        const Entry in = entry(of, k);
        const int y = in.exists ? of.y.first + in.i_y * stride.value : windows.filter_height;
        const int x = of.x.first + in.i_x * stride.value;
        return {in.filter, y * windows.filter_width.value + x, phase_span.divide(n).remainder};
    }
    __device__ Place out(int m, int n) const {
        const auto [phase, channel] = phase_span.divide(n);
        const auto [phase_y, phase_x] = stride.divide(phase);
        const Pixel at = windows.corner(m);
        const int y = (at.y - windows.first_y) * stride.value + phase_y;
        const int x = (at.x - windows.first_x) * stride.value + phase_x;
        return {y < height && x < width ? (at.image * height + y) * width + x : -1, 0, channel};
    }
    // A phase that no tap reaches takes one step, over zeros.
    __device__ int steps(const Work& work) const {
        const Phase of = phase(work);
        return max(1, (of.y.count * of.x.count * windows.tap_span.value + BK - 1) / BK);
    }
};

__global__ void pack(Half* packed, const Half* source, const Half* mask, long long rows,
                     int columns) {
    pack_rows(packed, source, mask, rows, columns);
}
