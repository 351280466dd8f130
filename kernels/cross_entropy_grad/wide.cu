#include "../rowwise/ahead.cuh"
#include "count.cuh"

static_assert(!LOOPS);

__global__ void __launch_bounds__(BLOCK_SIZE)
gradient(Element* dx, const Element* x, const long long* t, const float* lse, const float* g,
         const float* counts, int counters, long long ignore_index, long long rows, int length,
         int lead) {
    const long long row = min(own_row(), rows - 1), later = own_row() + lead;
    const long long label = t[row], later_label = lead && later < rows ? t[later] : ignore_index;
    const float shift = lse[row], of_loss = *g;
    const Share share(row, length, own_row() < rows);
    Held logits{x, minus_infinity()};
    if (label != ignore_index) logits.load(share, 0, true);
    if (later_label != ignore_index) read_row_ahead(x, later, length);

    wait_for_previous_launch();  // which counts the labels
    const float scale = row_gradient(of_loss, counts, counters);
    const float factor = names_a_column(label, length) ? scale : not_a_number();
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
