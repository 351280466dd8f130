#include "matrix.cuh"
#include "wgmma.cuh"
