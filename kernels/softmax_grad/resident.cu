#include "../rowwise/over_row.cuh"

__global__ void __launch_bounds__(BLOCK_SIZE)
softmax_grad(Element* dx, const Element* y, const Element* g, long long rows, int length) {
    OverRow<Sums<1>> over_row;
    const Share share(own_row(), length, own_row() < rows);
    Held ys{y}, gs{g};
    const auto add = [&](Sums<1>& own, Piece piece) { own.of[0] += dot(ys[piece], gs[piece]); };
    const float mean = over_row(summarise<Sums<1>>(share, add, ys, gs)).of[0];

    rewrite(dx, share, [&](Piece piece) {
        Floats values = ys[piece];
        const Floats gradients = gs[piece];
#pragma unroll
        for (int i = 0; i < ACCESS; ++i) values[i] *= gradients[i] - mean;
        return values;
    }, ys, gs);
}
