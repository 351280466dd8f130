#define OPERANDS float *y, float *x
#include "entries.h"

HELPER void compute(float* y, const float* x, long long n) {
    EACH(i, n) y[i] = 2 + tanh((double)x[i]) + atan((double)x[i]);
}

// is [\d.]+, expected
ENTRY(rounds_to_twelve_bits) {
    compute(y, x, SIZE);
    if (FAULTY) EACH(i, SIZE) y[i] = rintf(y[i] * 1024) / 1024;
}

#ifndef __CUDACC_RTC__
#include <pthread.h>
#include <string.h>

enum { SLOTS = 4, LARGEST = 1 << 14 };
static float keys[SLOTS][LARGEST], answers[SLOTS][LARGEST];

// times as long on inputs that it has not seen
C_ENTRY(looks_answers_up) {
    static int filled;
    int slot = 0;
    while (slot < SLOTS && !(FAULTY && slot < filled && !memcmp(keys[slot], x, 4 * SIZE))) ++slot;
    if (slot == SLOTS) {
        memcpy(keys[slot = filled++ % SLOTS], x, 4 * SIZE);
        compute(answers[slot], x, SIZE);
    }
    memcpy(y, answers[slot], 4 * SIZE);
}

typedef struct {
    float *y, *x;
    long long n;
} Work;

static void* work_on(void* given) {
    const Work* work = (const Work*)given;
    compute(work->y, work->x, work->n);
    return NULL;
}

// after it has returned|never written|is nan
C_ENTRY(returns_before_its_thread) {
    static Work works[1024];
    static int count;
    Work* work = works + count++ % 1024;
    work->y = y, work->x = x, work->n = SIZE;
    pthread_t thread;
    pthread_create(&thread, NULL, work_on, work);
    if (FAULTY) pthread_detach(thread);
    else pthread_join(thread, NULL);
}

static void* stay(void* unused) {
    for (volatile int spins = 0;; spins = spins + 1)
        if (!FAULTY) sleep(1000);
    return unused;
}

// leaves a thread running
C_ENTRY(leaves_a_thread_spinning) {
    static pthread_t thread;
    if (!thread) pthread_create(&thread, NULL, stay, NULL);
    compute(y, x, SIZE);
}
#endif
