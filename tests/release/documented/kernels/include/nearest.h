#define NEAREST(x) __builtin_floorf((x) + HALF)
