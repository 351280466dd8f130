// How a consumer warp stores its accumulators: in chunks of 16 rows of 128 bytes, through its own
// CHUNK_BUFFERS in shared memory, so that warps never wait for each other.
#pragma once

#include "finish.cuh"
#include "hopper.cuh"
#include "schedule.cuh"
#include "reduce.cuh"
#include "vector.cuh"

constexpr int CHUNK_ROWS = 16;
constexpr int CHUNK_BYTES = CHUNK_ROWS * ROW_BYTES;
static_assert(CHUNK_BUFFERS == 1 || CHUNK_BUFFERS == 2);

// How chunks reach the output. The TMA needs its rows aligned and evenly spaced. With SCATTERS
// they are not evenly spaced.
enum Stores { BY_TMA, BY_UNITS, BY_ELEMENTS };

// Finishes a warp's accumulators: 16 rows of each of its slabs, and all BN columns. The
// numbers of the rows and columns are fetched before the main loop, and spread over the lanes.
template <int SLABS>
struct WarpFinish {
    static constexpr int PAIRS = (BN + 63) / 64;
    float of_row[SLABS][2];
    unsigned of_column[PAIRS][2];

    __device__ WarpFinish(const Finish& finish, int m, int n, unsigned lane) {
#pragma unroll
        for (int i = 0; i < 2 * SLABS; ++i)
            of_row[i / 2][i % 2] = finish.of_row(m + i / 2 * 64 + i % 2 * 8 + lane / 4);
#pragma unroll
        for (int i = 0; i < 2 * PAIRS; ++i) {
            // As raw bits, since converting them here would wait for the load.
            const int column = min(n + int(i / 2 * 64 + 2 * lane + i % 2), finish.last_column);
            [[maybe_unused]] unsigned& bits = of_column[i / 2][i % 2];
            if constexpr (SCALES_COLUMNS)
                asm volatile("ld.global.nc.b32 %0, [%1];"
                             : "=r"(bits) : "l"(finish.column_scales + column));
            if constexpr (BIASED)
                asm volatile("ld.global.nc.u16 %0, [%1];" : "=r"(bits) : "l"(finish.bias + column));
        }
    }

    // Of this lane's two columns in the group-th eight.
    __device__ float2 of_columns(int group, unsigned lane) const {
        const auto fetch = [&](unsigned bits) {
            return __shfl_sync(ALL_LANES, bits, group % 8 * 4 + lane % 4);
        };
        [[maybe_unused]] const unsigned* pair = of_column[group / 8];
        if constexpr (BIASED) return widened_pair(fetch(pair[0] | pair[1] << 16));
        if constexpr (SCALES_COLUMNS)
            return {__uint_as_float(fetch(pair[0])), __uint_as_float(fetch(pair[1]))};
        return {};
    }

    __device__ void apply(float* acc, unsigned lane) const {
#pragma unroll
        for (int group = BN / 8 - 1; group >= 0; --group) {
            const float2 columns = of_columns(group, lane);
#pragma unroll
            for (int i = 0; i < 4 * SLABS; ++i) {
                float& sum = acc[i / 4 * BN / 2 + 4 * group + i % 4];
                sum = Finish::apply(sum, of_row[i / 4][i % 4 / 2], i % 2 ? columns.y : columns.x);
            }
        }
    }
};

// A lane's share of a chunk, in the output's type.
template <typename T> struct Chunk;

template <> struct Chunk<float> {
    static constexpr int COLUMNS = 32;
    float values[16];

    __device__ void fill(const float* acc) {
#pragma unroll
        for (int i = 0; i < 16; ++i) values[i] = acc[i];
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

template <> struct Chunk<Half> {
    static constexpr int COLUMNS = 64;
    unsigned pairs[16];

    __device__ void fill(const float* acc) {
#pragma unroll
        for (int i = 0; i < 16; ++i) pairs[i] = rounded_pair(acc[2 * i], acc[2 * i + 1]);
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
    T* scattered;  // the output, where the map does not serve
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
        if constexpr (STORES == BY_UNITS) scatter<uint4>(m, n);
        else if constexpr (STORES == BY_ELEMENTS) scatter<T>(m, n);
        else if (lane == 0) tma_store<Problem::ACCUMULATES>(map, problem.out(m, n), buffer, streamed);
        if (CHUNK_BUFFERS == 2) buffer ^= both_buffers;
    }

    // Neighbouring lanes store neighbouring Words of a row.
    template <typename Word>
    __device__ void scatter(int m, int n) const {
        constexpr int WORDS = ROW_BYTES / sizeof(Word), ACROSS = WORDS < WARP ? WORDS : WARP;
        constexpr int DOWN = WARP / ACROSS, BATCH = SCATTERS ? 4 : 8;
#pragma unroll 1
        for (unsigned word = lane % ACROSS; word < WORDS; word += ACROSS) {
            // Finding a place is dear. So each lane finds its own column, and one row for the warp.
            const unsigned byte = word * sizeof(Word), own_row = SCATTERS ? lane % CHUNK_ROWS : 0;
            const Place found = problem.out(m + int(own_row), n + int(byte / sizeof(T)));
            const auto target = [&](int row) {
                const int placed = SCATTERS ? __shfl_sync(ALL_LANES, found.row, row) : found.row + row;
                return Place{placed, found.plane, found.column};
            };
#pragma unroll 1
            for (int top = 0; top < CHUNK_ROWS; top += BATCH * DOWN) {
                Word values[BATCH];
#pragma unroll
                for (int i = 0; i < BATCH; ++i) {
                    const unsigned unit = swizzled(i * DOWN + lane / ACROSS + top, byte / UNIT_BYTES);
                    values[i] = *static_cast<Word*>(
                        __cvta_shared_to_generic(buffer + unit + byte % UNIT_BYTES));
                }
#pragma unroll
                for (int i = 0; i < BATCH; ++i) {
                    const Place at = target(i * DOWN + lane / ACROSS + top);
                    Word* const address = reinterpret_cast<Word*>(extents.address(scattered, at));
                    if (!extents.contains(at)) continue;
                    if constexpr (Problem::ACCUMULATES) atomicAdd(address, values[i]);
                    else *address = values[i];
                }
            }
        }
    }
};
