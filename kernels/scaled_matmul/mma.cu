#include "../gemm/mma.cuh"
#include "scaling.cuh"
