#include <stdint.h>

void read_two(float* sink, const float* a, const float* b, int64_t n, int64_t threads) {
    float sum = 0;
#pragma omp parallel for simd simdlen(32) reduction(+ : sum) schedule(static) num_threads(threads)
    for (int64_t i = 0; i < n; ++i) sum += a[i] + b[i];
    *sink = sum;
}

void add(float* c, const float* a, const float* b, int64_t n, int64_t threads) {
#pragma omp parallel for simd schedule(static) num_threads(threads)
    for (int64_t i = 0; i < n; ++i) c[i] = a[i] + b[i];
}

// Each step is a multiply-add on 64 bytes in every chain. Narrower units take several turns at
// it, so that the chains stay in registers.
#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#define MULTIPLY_ADDS(name, real)                                                 \
    void name(float* sink, int64_t steps, int64_t threads) {                      \
        typedef real vector __attribute__((vector_size(VECTOR_BYTES)));           \
        const real factor = *sink;                                                \
        _Pragma("omp parallel num_threads(threads)") {                            \
            vector values[CHAINS], sum = {0};                                     \
            for (int c = 0; c < CHAINS; ++c) values[c] = sum + factor + (real)c;  \
            for (int64_t step = 0; step < steps * (64 / VECTOR_BYTES); ++step)    \
                for (int c = 0; c < CHAINS; ++c) values[c] = values[c] * factor + 1; \
            for (int c = 0; c < CHAINS; ++c) sum += values[c];                    \
            volatile vector kept = sum;                                           \
            (void)kept;                                                           \
        }                                                                         \
    }

MULTIPLY_ADDS(fma_fp32, float)
MULTIPLY_ADDS(fma_fp64, double)
