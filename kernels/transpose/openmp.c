#include <stdint.h>

typedef float Lanes __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));
typedef int32_t Indices __attribute__((vector_size(4 * WIDTH)));

// Interleaving row i with row i + WIDTH / 2, log2(WIDTH) times over, transposes a square.
static inline void turn_square(float* out, const float* x, int64_t h, int64_t w) {
    Indices low;
    Lanes rows[WIDTH], mixed[WIDTH];
    for (int i = 0; i < WIDTH; ++i) {
        low[i] = i / 2 + i % 2 * WIDTH;
        rows[i] = *(const Lanes*)(x + i * w);
    }
#pragma GCC unroll 4
    for (int done = 1; done < WIDTH; done *= 2) {
        for (int i = 0; i < WIDTH / 2; ++i) {
            mixed[2 * i] = __builtin_shuffle(rows[i], rows[i + WIDTH / 2], low);
            mixed[2 * i + 1] = __builtin_shuffle(rows[i], rows[i + WIDTH / 2], low + WIDTH / 2);
        }
        for (int i = 0; i < WIDTH; ++i) rows[i] = mixed[i];
    }
    for (int i = 0; i < WIDTH; ++i) *(Lanes*)(out + i * h) = rows[i];
}

void transpose(float* out, const float* x, int64_t h, int64_t w, int64_t threads) {
#pragma omp parallel for collapse(2) schedule(static) num_threads(threads)
    for (int64_t left = 0; left < w; left += TILE)
        for (int64_t top = 0; top < h; top += TILE) {
            if (top + TILE <= h && left + TILE <= w) {
                for (int64_t j = left; j < left + TILE; j += WIDTH)
                    for (int64_t i = top; i < top + TILE; i += WIDTH)
                        turn_square(out + j * h + i, x + i * w + j, h, w);
            } else {
                for (int64_t j = left; j < left + TILE && j < w; ++j)
                    for (int64_t i = top; i < top + TILE && i < h; ++i) out[j * h + i] = x[i * w + j];
            }
        }
}
