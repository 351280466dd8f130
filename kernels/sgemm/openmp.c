#include <stdint.h>

typedef float Lanes __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));

enum { COLUMNS = VECTORS * WIDTH, DEPTH = 256, BAND = 256 / ROWS * ROWS };

static inline int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

// ROWS x COLUMNS outputs, summed in registers. Rows past `rows` repeat the last and are dropped.
static void multiply_panel(float* restrict c, const float* a, const Lanes* panel, int64_t rows,
                           int64_t columns, int64_t depth, int64_t n, int64_t k, int first) {
    const float* a_rows[ROWS];
    Lanes acc[ROWS][VECTORS] = {0};
    for (int i = 0; i < ROWS; ++i) a_rows[i] = a + smaller(i, rows - 1) * k;
    for (int64_t step = 0; step < depth; ++step)
#pragma GCC unroll 16
        for (int i = 0; i < ROWS; ++i)
            for (int v = 0; v < VECTORS; ++v) acc[i][v] += a_rows[i][step] * panel[step * VECTORS + v];

    float block[ROWS][COLUMNS];
#pragma GCC unroll 16
    for (int i = 0; i < ROWS; ++i)
        for (int v = 0; v < VECTORS; ++v) ((Lanes*)block[i])[v] = acc[i][v];
    for (int64_t i = 0; i < rows; ++i)
        for (int64_t j = 0; j < columns; ++j) c[i * n + j] = block[i][j] + (first ? 0 : c[i * n + j]);
}

// A band of a stays in the L2 cache while one packed panel of b after another stays in L1.
void multiply(float* c, const float* a, const float* b, int64_t m, int64_t n, int64_t k,
              int64_t threads) {
#pragma omp parallel num_threads(threads)
    for (int64_t done = 0; done < k; done += DEPTH) {
        const int64_t depth = smaller(DEPTH, k - done);
        // The same static schedule gives each thread the same outputs every time: no barrier.
#pragma omp for collapse(2) schedule(static) nowait
        for (int64_t top = 0; top < m; top += BAND)
            for (int64_t left = 0; left < n; left += COLUMNS) {
                const int64_t columns = smaller(COLUMNS, n - left);
                _Alignas(64) float panel[DEPTH][COLUMNS];
                for (int64_t step = 0; step < depth; ++step)
                    for (int j = 0; j < COLUMNS; ++j)
                        panel[step][j] = j < columns ? b[(done + step) * n + left + j] : 0;
                for (int64_t row = top; row < smaller(top + BAND, m); row += ROWS)
                    multiply_panel(c + row * n + left, a + row * k + done, (const Lanes*)panel,
                                   smaller(ROWS, m - row), columns, depth, n, k, done == 0);
            }
    }
}
