#include "gemm/convolution.cuh"
#include "gemm/mma_pipeline.cuh"
