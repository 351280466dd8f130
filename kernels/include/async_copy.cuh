// Copies from global to shared memory that pass no register and that the thread need not wait
// for. They need sm_80.
#pragma once

// WIDTH elements, 4 to 16 bytes in all. Without `present`, nothing is read and zeros arrive.
template <int WIDTH, typename T>
__device__ __forceinline__ void copy_async(T* shared, const T* global, bool present = true) {
    constexpr int BYTES = WIDTH * sizeof(T);
    const unsigned target = __cvta_generic_to_shared(shared);
    if constexpr (BYTES == 16)  // the only size that can bypass the L1 cache
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :: "r"(target), "l"(global), "r"(present ? BYTES : 0) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                     :: "r"(target), "l"(global), "n"(BYTES), "r"(present ? BYTES : 0) : "memory");
}

// Closes a group of this thread's copies.
__device__ __forceinline__ void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Until at most the latest PENDING groups are unfinished. Other threads' copies need a barrier too.
template <int PENDING>
__device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
}
