#include "term.cuh"

#include "loss/plain.cuh"
