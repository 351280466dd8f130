#include "../rowwise/ahead.cuh"
#include "../rowwise/over_row.cuh"

__global__ void __launch_bounds__(BLOCK_SIZE)
rms_norm(Element* y, const Element* x, const Element* w, float epsilon, int lead, long long rows,
         int length) {
    if (lead && own_row() + lead < rows) read_row_ahead(x, own_row() + lead, length);
    OverRow<Sums<1>> over_row;
    const Share share(own_row(), length, own_row() < rows);
    Held xs{x};
    HeldColumns ws{{w}};
    const auto add = [&](Sums<1>& own, Piece piece) { own.of[0] += dot(xs[piece], xs[piece]); };
    const float squares = over_row(summarise<Sums<1>>(share, add, xs, ws)).of[0];

    const float r = rsqrtf(__fdividef(squares, length) + epsilon);
    rewrite(y, share, [&](Piece piece) {
        Floats values = xs[piece];
        const Floats weights = ws[piece];
#pragma unroll
        for (int i = 0; i < ACCESS; ++i) values[i] = values[i] * r * weights[i];
        return values;
    }, xs, ws);
}
