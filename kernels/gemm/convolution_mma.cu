#include "convolution.cuh"
#include "mma.cuh"
