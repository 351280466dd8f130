#include "matrix.cuh"
#include "mma.cuh"
