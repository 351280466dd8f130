#include <stdint.h>
#include <string.h>

void twice(uint16_t* y, const uint16_t* x, int64_t n) {
    for (int64_t i = 0; i < n; ++i) {
        uint32_t bits = (uint32_t)x[i] << 16;
        float value;
        memcpy(&value, &bits, 4);
        value *= FACTOR;
        memcpy(&bits, &value, 4);
        y[i] = bits >> 16;
    }
}
