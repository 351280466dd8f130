#include "barrier.cuh"
#include "overlap.cuh"

struct alignas(64) Map { unsigned char bytes[128]; };

__global__ void use_barrier(float* y, const __grid_constant__ Map map) {
    __shared__ unsigned long long word;
    const Barrier barrier{static_cast<unsigned>(__cvta_generic_to_shared(&word))};
    wait_for_previous_launch();
    barrier.expect_arrivals(1);
    barrier.arrive_expecting(0);
    barrier.wait(0);
    allow_next_launch();
    y[0] = map.bytes[0];
}
