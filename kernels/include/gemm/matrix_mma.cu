#include "gemm/matrix.cuh"
#include "gemm/mma_pipeline.cuh"
