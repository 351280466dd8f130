#include "../gemm/wgmma.cuh"
#include "scaling.cuh"
