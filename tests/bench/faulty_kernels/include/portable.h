// The same kernel as C and as CUDA.
#ifdef __CUDACC_RTC__
#define KERNEL extern "C" __global__
#define GLOBAL __device__
#define FIRST (blockIdx.x * blockDim.x + threadIdx.x)
#define STEP (gridDim.x * blockDim.x)
#define ADD(target, value) atomicAdd(&(target), value)
#define CRASH() (*(volatile float*)16 = 0)
__device__ void spin_seconds(long long seconds) {
    for (const long long start = clock64(); clock64() - start < seconds * 1500000000;) {}
}
#else
#include <unistd.h>
#define KERNEL
#define GLOBAL static
#define FIRST 0
#define STEP 1
#define ADD(target, value) ((target) += (value))
#define CRASH() (*(volatile float*)16 = 0)
#define spin_seconds sleep
#endif
#define EACH(i, count) for (long long i = FIRST; i < (count); i += STEP)
