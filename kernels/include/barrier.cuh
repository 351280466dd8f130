// A barrier in shared memory that counts arrivals and the bytes of asynchronous copies. For sm_90.
#pragma once

__device__ __forceinline__ unsigned shared_address(const void* pointer) {
    return __cvta_generic_to_shared(pointer);
}

struct Barrier {
    unsigned address;

    __device__ void expect_arrivals(int count) const {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(count) : "memory");
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __device__ void arrive_expecting(int bytes) const {
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     ::"r"(address), "r"(bytes) : "memory");
    }
    __device__ bool has_passed(unsigned parity) const {
        unsigned passed;
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     "selp.u32 %0, 1, 0, p; }"
                     : "=r"(passed) : "r"(address), "r"(parity) : "memory");
        return passed;
    }
    __device__ void wait(unsigned parity) const {
        constexpr long long LONGEST_WAIT_CYCLES = 1LL << 32;  // about two seconds
        const long long start = clock64();
        while (!has_passed(parity))
            if (clock64() - start > LONGEST_WAIT_CYCLES) __trap();
    }
};
