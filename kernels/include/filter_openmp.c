#include <stdint.h>

typedef float Lanes __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));

// VECTORS accumulators stay in registers for the whole filter and hide each other's latency.
static void filter_run(float* out, const float* image, const float* weights, int64_t pitch,
                       int64_t fh, int64_t fw) {
    Lanes acc[VECTORS] = {0};
    for (int64_t j = 0; j < fh; ++j)
        for (int64_t i = 0; i < fw; ++i) {
            const Lanes* pixels = (const Lanes*)(image + j * pitch + i);
            for (int v = 0; v < VECTORS; ++v) acc[v] += pixels[v] * weights[j * fw + i];
        }
    for (int v = 0; v < VECTORS; ++v) ((Lanes*)out)[v] = acc[v];
}

static float filter_pixel(const float* image, const float* weights, int64_t pitch, int64_t fh,
                          int64_t fw) {
    float sum = 0;
    for (int64_t j = 0; j < fh; ++j)
        for (int64_t i = 0; i < fw; ++i) sum += image[j * pitch + i] * weights[j * fw + i];
    return sum;
}

void filter(float* out, const float* image, const float* weights, int64_t h, int64_t w, int64_t fh,
            int64_t fw, int64_t threads) {
    const int64_t pitch = w + fw - 1, run = VECTORS * WIDTH;
#pragma omp parallel for schedule(static) num_threads(threads)
    for (int64_t y = 0; y < h; ++y) {
        int64_t x = 0;
        for (; x + run <= w; x += run)
            filter_run(out + y * w + x, image + y * pitch + x, weights, pitch, fh, fw);
        for (; x < w; ++x)
            out[y * w + x] = filter_pixel(image + y * pitch + x, weights, pitch, fh, fw);
    }
}
