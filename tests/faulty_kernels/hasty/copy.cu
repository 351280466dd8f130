// Started before the kernel ahead of it has ended, and waiting for that in time, too late or never.
enum { before_reading, before_writing, never };

__global__ void copy(float* y, const volatile float* x) {
    if (WAITS == before_reading) asm volatile("griddepcontrol.wait;" ::: "memory");
    const float value = x[threadIdx.x];
    if (WAITS == before_writing) asm volatile("griddepcontrol.wait;" ::: "memory");
    y[threadIdx.x] = value;
}
