#define DEVICE
#include "slopes.h"

#include "loss/gradient_openmp.h"
