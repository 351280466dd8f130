#include <math.h>

static inline float term(float a, float b) { return fabsf(a - b); }

#include "loss/openmp.h"
