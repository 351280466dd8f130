#include "winners.h"

int width_for(long long n) {
    const kernelsweep_value size[] = {{"n", (double)n, NULL}};
    const kernelsweep_winner* best = kernelsweep_lookup(NULL, "scale", "openmp", size, 1);
    return best ? (int)kernelsweep_get(best->config, "WIDTH")->number : 256;
}

int main(void) { return width_for(1000); }
