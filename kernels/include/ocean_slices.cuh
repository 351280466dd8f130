// Columns of LEVELS levels, visited in vectors of RUN levels, one SLICE of levels after another.
#pragma once
#include "overlap.cuh"
#include "vector.cuh"

// POLICY: 0 none, 1 streaming, 2 first to leave L2, 3 last to leave L2.
template <int POLICY>
__device__ __forceinline__ unsigned long long l2_policy() {
    unsigned long long policy;
    if (POLICY == 2) asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    else asm("createpolicy.fractional.L2::evict_last.b64 %0;" : "=l"(policy));
    return policy;
}

template <int POLICY, int WIDTH, typename T>
__device__ __forceinline__ Vector<T, WIDTH> load_with(const T* address) {
    constexpr int BYTES = WIDTH * sizeof(T);
    if constexpr (POLICY == 1) return load_streaming<WIDTH>(address);
    if constexpr (POLICY == 0 || BYTES < 8) return *reinterpret_cast<const Vector<T, WIDTH>*>(address);
    uint4 bits;
    if (BYTES == 16)
        asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
            : "=r"(bits.x), "=r"(bits.y), "=r"(bits.z), "=r"(bits.w)
            : "l"(address), "l"(l2_policy<POLICY>()));
    else
        asm volatile("ld.global.L1::no_allocate.L2::cache_hint.v2.u32 {%0, %1}, [%2], %3;"
            : "=r"(bits.x), "=r"(bits.y) : "l"(address), "l"(l2_policy<POLICY>()));
    Vector<T, WIDTH> vector;
    memcpy(&vector, &bits, BYTES);
    return vector;
}

template <int POLICY, int WIDTH, typename T>
__device__ __forceinline__ void store_with(T* address, const Vector<T, WIDTH>& vector) {
    if constexpr (POLICY == 1) {
        store_streaming(address, vector);
    } else if constexpr (POLICY == 0 || WIDTH * sizeof(T) < 16) {
        store_vector(address, vector);
    } else {
        uint4 bits;
        memcpy(&bits, &vector, 16);
        asm volatile("st.global.L2::cache_hint.v4.u32 [%4], {%0, %1, %2, %3}, %5;"
            :: "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w), "l"(address),
               "l"(l2_policy<POLICY>()) : "memory");
    }
}

__device__ __forceinline__ void prefetch(const void* address) {
    asm volatile("prefetch.global.L2 [%0];" :: "l"(address));
}

// `layers`, made to depend on the nodes' numbers, which are positive. Otherwise the compiler loads
// them only once it knows that a level is a layer, which adds a round trip to memory.
template <typename... Numbers>
__device__ __forceinline__ int loaded_with(int layers, Numbers... numbers) {
    return layers | (numbers | ...) >> 31;
}

struct Place {
    int column, level;

    __device__ unsigned index() const { return column * LEVELS + level; }

    // Whether the aligned BYTES around this place hold any of the column's first `layers` levels.
    template <int BYTES>
    __device__ bool is_near(int layers) const {
        constexpr int TOGETHER = BYTES / sizeof(REAL);
        return (level & -TOGETHER) < layers;
    }

    // The same levels of another column, given by its 1-based number.
    template <int POLICY>
    __device__ Vector<REAL, RUN> gather(const REAL* field, int number) const {
        if (PACKING) return load_with<POLICY, RUN>(field + (number - 1u) * 2 * SLICE + unsigned(level) % SLICE);
        return load_with<POLICY, RUN>(field + static_cast<long long>(number - 1) * LEVELS + level);
    }
};

// For each of a thread's VECTORS places: facts = describe(column), values = load(place, facts) and
// store(place, facts, values). Each step is taken for all places before the next, so that their
// loads are in flight together.
template <typename Describe, typename Load, typename Store>
__device__ __forceinline__ void for_each_place(int columns, int slice, Describe describe, Load load,
                                               Store store) {
    constexpr unsigned ACROSS = SLICE / RUN;
    if (PACKING) allow_next_launch();
    Place places[VECTORS];
    bool exists[VECTORS];
    decltype(describe(0)) facts[VECTORS];
    decltype(load(places[0], facts[0])) values[VECTORS];
#pragma unroll
    for (int k = 0; k < VECTORS; ++k) {
        const unsigned vector = (blockIdx.x * VECTORS + k) * blockDim.x + threadIdx.x;
        places[k] = {int(vector / ACROSS), int((slice + blockIdx.y) * SLICE + vector % ACROSS * RUN)};
        exists[k] = places[k].column < columns && (LEVELS % SLICE == 0 || places[k].level < LEVELS);
        facts[k] = describe(min(places[k].column, columns - 1));
    }
    if (PACKING) wait_for_previous_launch();
#pragma unroll
    for (int k = 0; k < VECTORS; ++k) {
        values[k] = {};
        if (exists[k]) values[k] = load(places[k], facts[k]);
    }
#pragma unroll
    for (int k = 0; k < VECTORS; ++k)
        if (exists[k]) store(places[k], facts[k], values[k]);
}

#if PACKING
// One slice of two fields, side by side.
__global__ void pack(REAL* __restrict__ packed, const REAL* __restrict__ first,
                     const REAL* __restrict__ second, int nodes, int slice) {
    constexpr int WIDTH = LEVELS % (16 / sizeof(REAL)) ? 1 : 16 / sizeof(REAL);
    constexpr unsigned ACROSS = SLICE / WIDTH;
    allow_next_launch();
    const unsigned vector = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned node = vector / ACROSS, offset = vector % ACROSS * WIDTH, level = slice * SLICE + offset;
    if (node >= nodes || level >= LEVELS) return;
    const auto a = load_with<STREAMING, WIDTH>(first + node * LEVELS + level);
    const auto b = load_with<STREAMING, WIDTH>(second + node * LEVELS + level);
    wait_for_previous_launch();
    store_with<GATHERING>(packed + node * 2 * SLICE + offset, a);
    store_with<GATHERING>(packed + node * 2 * SLICE + SLICE + offset, b);
}
#endif
