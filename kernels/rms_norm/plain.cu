#include "../rowwise/plain.cuh"

__global__ void rms_norm(Element* y, const Element* x, const Element* w, float epsilon,
                         long long length) {
    x += blockIdx.x * length, y += blockIdx.x * length;
    const float squares = row_sum(length, [&](long long i) { return float(x[i]) * float(x[i]); });
    const float r = rsqrtf(squares / length + epsilon);
    fill_row(y, length, [&](long long i) { return float(x[i]) * r * float(w[i]); });
}
