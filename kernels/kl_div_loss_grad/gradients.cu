#define DEVICE __device__
#include "slopes.h"

#include "loss/gradient.cuh"
