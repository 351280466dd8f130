#include "convolution.cuh"
#include "unfold.cuh"
#include "mma.cuh"
