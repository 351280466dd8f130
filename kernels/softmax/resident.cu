#include "../rowwise/over_row.cuh"

__global__ void __launch_bounds__(BLOCK_SIZE)
softmax(Element* y, const Element* x, long long rows, int length) {
    OverRow<Exponentials> over_row;
    const Share share(own_row(), length, own_row() < rows);
    Held logits{x, minus_infinity()};
    const auto add = [&](Exponentials& own, Piece piece) { own.add(logits[piece]); };
    const Exponentials row = over_row(summarise<Exponentials>(share, add, logits));

    const float scale = __fdividef(1, row.sum);  // a row that is all masked gives 0 * inf
    rewrite(y, share, [&](Piece piece) {
        Floats values = logits[piece];
#pragma unroll
        for (float& value : values.values) value = quick_exp(value - row.largest) * scale;
        return values;
    }, logits);
}
