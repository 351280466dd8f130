#include "../rowwise/plain.cuh"
#include "count.cuh"

__global__ void gradient(Element* dx, const Element* x, const long long* t, const float* lse,
                         const float* g, const float* counts, int counters, long long ignore_index,
                         long long length) {
    const long long row = blockIdx.x, label = t[row];
    const float scale = row_gradient(*g, counts, counters);
    const float factor = names_a_column(label, length) ? scale : not_a_number();
    fill_row(dx + row * length, length, [&](long long i) {
        const float share = expf(float(x[row * length + i]) - lse[row]);
        return label == ignore_index ? 0 : factor * (share - (i == label));
    });
}
