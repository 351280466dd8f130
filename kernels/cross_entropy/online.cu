#include "../rowwise/over_row.cuh"
#include "row_loss.cuh"

__global__ void __launch_bounds__(BLOCK_SIZE)
row_losses(float* losses, float* lse, const Element* x, const long long* t, long long ignore_index,
           long long rows, int length) {
    OverRow<Exponentials> over_row;
    allow_next_launch();
    const long long row = own_row();
    const bool leads = row < rows && own_place() == 0;
    const long long label = leads ? t[row] : -1;
    const Share share(row, length, row < rows);
    Held logits{x, minus_infinity()};
    const auto add = [&](Exponentials& own, Piece piece) { own.add(logits[piece]); };
    const Exponentials own = summarise<Exponentials, false>(share, add, logits);

    const float target = target_of(x + share.offset, label, length);
    const Exponentials all = over_row(own);
    if (leads) store_row(losses + row, lse + row, all, target, label == ignore_index);
}
