#include "convolution.cuh"
#include "unfold.cuh"
#include "wgmma.cuh"
