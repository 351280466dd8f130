#include "element.cuh"
#include "over_columns.cuh"

__global__ void __launch_bounds__(COLUMN_THREADS)
column_sums(Element* y, const Element* x, long long rows, long long columns, float* partials,
            unsigned* arrivals) {
    const auto load = [&](long long row, long long column) {
        return load_vector<ACCESS>(x + row * columns + column);
    };
    over_columns(y, rows, columns, 0.0f, Sum{}, load, partials, arrivals);
}
