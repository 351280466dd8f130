// Each entry is a faulty kernel with FAULTY=1, and its right twin with FAULTY=0. The comment above
// it is a regular expression for the message that must name its fault.
#include "../../faulty_kernels/include/portable.h"

#ifdef __CUDACC_RTC__
#define HELPER __device__ inline
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#else
#include <math.h>
#define HELPER static inline
#endif

#define ENTRY(name) KERNEL void name(OPERANDS, float* scratch, long long rows, long long columns)
#define C_ENTRY ENTRY
#define CUDA_ENTRY ENTRY
#define SIZE (rows * columns)
#define ROOM (1 << 17)  // elements of a static array
#define ALONG(j) for (long long j = 0; j < columns; ++j)

HELPER float larger(float a, float b) { return a > b || a != a ? a : b; }
