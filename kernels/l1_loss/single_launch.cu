#include "term.cuh"

#include "loss/single_launch.cuh"
