#include "gemm/convolution.cuh"
#include "gemm/wgmma_pipeline.cuh"
