#include "convolution.cuh"
#include "wgmma.cuh"
