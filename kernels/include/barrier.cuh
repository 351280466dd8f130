// A barrier in shared memory that counts arrivals and the bytes of asynchronous copies. For sm_90.
#pragma once

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
}

constexpr long long LONGEST_WAIT_CYCLES = 1LL << 32;  // about two seconds

// Orders this thread's calls of `expect_arrivals` before what other blocks and copies then do.
__device__ __forceinline__ void fence_new_barriers() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

struct Barrier {
    unsigned address;

    __device__ void expect_arrivals(int count) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(count) : "memory");
    }
    __device__ void arrive_expecting(int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     ::"r"(address), "r"(bytes) : "memory");
    }
    __device__ void arrive() const {
        asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
    }
    __device__ void arrive_in_block(int rank) const {
        asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                     "mbarrier.arrive.shared::cluster.b64 _, [remote]; }"
                     ::"r"(address), "r"(rank) : "memory");
    }
    // Writes to `target` in a block of the cluster, whose own copy of this barrier counts the bytes.
    __device__ void send_to_block(int rank, unsigned target, float value) const {
        asm volatile("{ .reg .b32 target, remote; mapa.shared::cluster.u32 target, %1, %3;"
                     "mapa.shared::cluster.u32 remote, %2, %3;"
                     "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32"
                     " [target], %0, [remote]; }"
                     ::"f"(value), "r"(target), "r"(address), "r"(rank) : "memory");
    }
    __device__ bool has_passed(unsigned parity) const {
        unsigned passed;
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(passed) : "r"(address), "r"(parity) : "memory");
        return passed;
    }
    // Traps rather than hang the GPU. A breakpoint is the same instruction as __trap(), which
    // would make ptxas ignore the registers that setmaxnreg grants.
    __device__ void wait(unsigned parity) const {
        if (has_passed(parity)) return;
        const long long start = clock64();
        while (!has_passed(parity))
            if (clock64() - start > LONGEST_WAIT_CYCLES) __brkpt();
    }
};
