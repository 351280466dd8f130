#include "gemm/matrix.cuh"
#include "gemm/wgmma_pipeline.cuh"
