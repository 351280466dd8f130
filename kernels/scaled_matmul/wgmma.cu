#include "gemm/matrix_wgmma.cu"
#include "scaling.cuh"
