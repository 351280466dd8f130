#include "../rowwise/labels.cuh"
#include "../rowwise/share.cuh"

static_assert(!LOOPS);

__global__ void __launch_bounds__(BLOCK_SIZE)
gradient(Element* dx, const Element* x, const long long* t, const float* lse, const float* scale,
         long long ignore_index, long long rows, int length) {
    const long long row = own_row();
    if (row >= rows) return;
    const long long label = t[row];
    const float shift = lse[row];
    const Share share(row, length);
    Held logits{x, minus_infinity()};
    if (label != ignore_index) logits.load(share, 0, true);

    wait_for_previous_launch();  // which counts the labels
    const float factor = names_a_column(label, length) ? __ldca(scale) : not_a_number();
    share.each(0, [&](Piece piece) {
        Floats values = logits[piece];
        const int labelled = int(label) - piece.column;
#pragma unroll
        for (int i = 0; i < ACCESS; ++i) {
            // Not quick_exp: a large factor brings subnormal results back into range.
            const float slope = __expf(values[i] - shift) - (i == labelled);
            values[i] = label == ignore_index ? 0 : factor * slope;
        }
        store_rounded(dx + share.offset, piece, values);
    });
}
