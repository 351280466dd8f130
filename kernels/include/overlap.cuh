// For launches with `overlap=True`, which may start before the launch ahead of them has ended.
// That needs sm_90; on earlier GPUs these do nothing.
#pragma once

// Until the launch ahead has ended and its writes are visible.
__device__ __forceinline__ void wait_for_previous_launch() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The next launch may start once every block has said this, or has ended.
__device__ __forceinline__ void allow_next_launch() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}
