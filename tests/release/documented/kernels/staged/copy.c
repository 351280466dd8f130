#include <stdint.h>
#include <string.h>

void copy(float* y, const float* x, int64_t nbytes) { memcpy(y, x, nbytes); }
