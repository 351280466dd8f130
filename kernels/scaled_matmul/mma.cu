#include "gemm/matrix_mma.cu"
#include "scaling.cuh"
