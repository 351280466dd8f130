// How a consumer warp stores its accumulators: in chunks of 16 rows of 128 bytes, through its own
// CHUNK_BUFFERS in shared memory, so that warps never wait for each other.
#pragma once

#include "hopper.cuh"
#include "schedule.cuh"
#include "reduce.cuh"
#include "vector.cuh"

constexpr int CHUNK_ROWS = 16;
constexpr int CHUNK_BYTES = CHUNK_ROWS * ROW_BYTES;
static_assert(CHUNK_BUFFERS == 1 || CHUNK_BUFFERS == 2);

// A lane's share of a chunk, finished and in the output's type.
template <typename T> struct Chunk;

template <> struct Chunk<float> {
    static constexpr int COLUMNS = 32;
    float values[16];

    __device__ void fill(const float* acc, Finish finish) {
#pragma unroll
        for (int i = 0; i < 16; ++i) values[i] = finish(acc[i]);
    }
    __device__ void write(unsigned buffer, unsigned lane) const {
        // Odd rows start half a row further on, or they would share banks with the even ones.
        const unsigned row = lane / 4, odd = row % 2;
        const unsigned first = buffer + swizzled(row, odd * 4 + lane % 4 / 2) + lane % 2 * 8;
#pragma unroll
        for (int i = 0; i < 16; i += 2) {
            const unsigned address = (first ^ i / 4 * 2 * UNIT_BYTES) + i % 4 * 4 * ROW_BYTES;
            asm volatile("st.shared.v2.f32 [%0], {%1, %2};" ::"r"(address),
                         "f"(odd ? values[i ^ 8] : values[i]),
                         "f"(odd ? values[(i ^ 8) + 1] : values[i + 1]) : "memory");
        }
    }
};

template <> struct Chunk<half> {
    static constexpr int COLUMNS = 64;
    unsigned pairs[16];

    __device__ void fill(const float* acc, Finish finish) {
#pragma unroll
        for (int i = 0; i < 16; ++i) {
            const half2 pair = __floats2half2_rn(finish(acc[2 * i]), finish(acc[2 * i + 1]));
            memcpy(pairs + i, &pair, sizeof(pair));
        }
    }
    __device__ void write(unsigned buffer, unsigned lane) const {
#pragma unroll
        for (int i = 0; i < 16; i += 4)
            asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                         ::"r"(buffer + swizzled(lane % 16, i / 2 + lane / 16)), "r"(pairs[i]),
                         "r"(pairs[i + 1]), "r"(pairs[i + 2]), "r"(pairs[i + 3]) : "memory");
    }
};

template <typename Problem>
struct ChunkWriter {
    using T = typename Problem::Output;
    const Problem& problem;
    const TensorMap& map;
    T* scattered;  // the output, if its rows are unaligned or unevenly spaced; else the map serves
    const Extents& extents;
    bool streamed;
    unsigned lane;
    unsigned buffer;
    unsigned both_buffers = buffer ^ (buffer + CHUNK_BYTES);  // toggles between the two

    __device__ unsigned free_buffer() const {
        if (lane == 0) wait_for_tma_stores<CHUNK_BUFFERS - 1>();
        __syncwarp();
        return buffer;
    }

    __device__ void send(int m, int n) {
        fence_for_tma();
        __syncwarp();
        if (scattered) scatter(m, n);
        else if (lane == 0) tma_store<Problem::ACCUMULATES>(map, problem.out(m, n), buffer, streamed);
        if (CHUNK_BUFFERS == 2) buffer ^= both_buffers;
    }

    __device__ void scatter(int m, int n) const {
        constexpr int WIDTH = UNIT_BYTES / sizeof(T);
        // Finding a place is dear. So each lane finds its own column, and one row for the warp.
        const Place found = problem.out(m + int(lane % CHUNK_ROWS), n + int(lane % 8) * WIDTH);
#pragma unroll 1
        for (int row = lane / 8; row < CHUNK_ROWS; row += WARP / 8) {
            const Place at{__shfl_sync(ALL_LANES, found.row, row), found.plane, found.column};
            if (!extents.contains(at)) continue;
            T* target = extents.address(scattered, at);
            const T* unit = static_cast<T*>(__cvta_shared_to_generic(buffer + swizzled(row, lane % 8)));
            const int count = min(WIDTH, extents.columns - at.column);
            if (!Problem::ACCUMULATES && count == WIDTH && reinterpret_cast<size_t>(target) % 16 == 0) {
                *reinterpret_cast<uint4*>(target) = *reinterpret_cast<const uint4*>(unit);
                continue;
            }
#pragma unroll 1
            for (int i = 0; i < count; ++i) {
                if constexpr (Problem::ACCUMULATES) atomicAdd(target + i, unit[i]);
                else target[i] = unit[i];
            }
        }
    }
};

// Each share of a split tile leaves its partial results in memory. The last warp to arrive adds them,
// always in the same order, and is the one for which this is true. No warp waits for another.
template <int COUNT>
__device__ __forceinline__ bool gather_splits(float (&acc)[COUNT], float4* partials,
                                              unsigned* arrivals, int split, int splits, unsigned lane) {
    constexpr int SHARE = COUNT / 4 * WARP;
#pragma unroll
    for (int i = 0; i < COUNT; i += 4)
        __stcg(partials + split * SHARE + i / 4 * WARP + lane,
               make_float4(acc[i], acc[i + 1], acc[i + 2], acc[i + 3]));
    __threadfence();
    __syncwarp();
    const bool last = lane == 0 && atomicInc(arrivals, splits - 1) == splits - 1;
    if (!__any_sync(ALL_LANES, last)) return false;
    __threadfence();

#pragma unroll
    for (int i = 0; i < COUNT; ++i) acc[i] = 0;
#pragma unroll 1
    for (const float4* share = partials; share < partials + splits * SHARE; share += SHARE) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 4) {
            const float4 part = __ldcg(share + i / 4 * WARP + lane);
            acc[i] += part.x, acc[i + 1] += part.y, acc[i + 2] += part.z, acc[i + 3] += part.w;
        }
    }
    return true;
}
