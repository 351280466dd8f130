// Every warp streams an equal span of the nonzeros, whatever the row lengths, and writes the rows
// that end in it. Random reads of x cost a cycle each in L1 but a few cycles a warp in shared
// memory, so as much of x as fits is kept there.
#include "async_copy.cuh"
#include "mailbox.cuh"
#include "offsets.cuh"
#include "reduce.cuh"
#include "vector.cuh"

constexpr int WIDTH = 4;             // adjacent nonzeros of a lane
constexpr int CHUNK = WARP * WIDTH;  // nonzeros that a warp reduces at once
constexpr int BATCH = CHUNK * LOADS;
constexpr int NEVER = 0x7fffffff;    // where the rows after the last end
constexpr unsigned FULL = 1;         // the tag of a message that is yet to be read

using Floats = Vector<float, WIDTH>;
using Indices = Vector<unsigned, WIDTH>;

// Zeros from `end` on.
template <typename T>
__device__ __forceinline__ Vector<T, WIDTH> load_before(const T* array, int first, int end) {
    Vector<T, WIDTH> part = {};
#pragma unroll
    for (int j = 0; j < WIDTH; ++j)
        if (first + j < end) part[j] = array[first + j];
    return part;
}

// The row that holds nonzero k, by a 32-way search. Whatever `ptr` holds, it is a row.
__device__ __forceinline__ int row_of(int k, const int* ptr, int rows) {
    int row = 0;
    for (int candidates = rows; candidates > 1;) {
        candidates = (candidates + WARP - 1) / WARP;
        const unsigned probe = row + threadIdx.x % WARP * candidates;
        const bool started = probe < rows && __ldg(ptr + probe) <= k;
        row += max(__popc(__ballot_sync(ALL_LANES, started)) - 1, 0) * candidates;
    }
    return row;
}

// Running sums of a chunk that restart after each row. Bit l of tails[j] says that item j of
// lane l is the last of its row; `carry` is the sum of the row that was open before the chunk.
__device__ __forceinline__ Floats segmented_sums(Floats sums, const unsigned (&tails)[WIDTH],
                                                 float carry) {
    const int lane = threadIdx.x % WARP;
    const unsigned own = 1u << lane;
    if (lane == 0) sums[0] += carry;
#pragma unroll
    for (int j = 1; j < WIDTH; ++j)
        if (!(tails[j - 1] & own)) sums[j] += sums[j - 1];

    const unsigned closing = tails[0] | tails[1] | tails[2] | tails[3];
    const int reach = __clz((closing | 1) << (WARP - 1 - lane));  // lanes back to a row's end
    float open = tails[WIDTH - 1] & own ? 0 : sums[WIDTH - 1];
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        const float earlier = __shfl_up_sync(ALL_LANES, open, distance);
        if (distance <= reach) open += earlier;
    }
    float incoming = __shfl_up_sync(ALL_LANES, open, 1);
    if (lane == 0) incoming = 0;
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) {
        sums[j] += incoming;
        if (tails[j] & own) incoming = 0;
    }
    return sums;
}

// 32 consecutive rows, one a lane, that move along with the stream of products.
struct RowWindow {
    float* y;
    const int* ptr;
    int rows;
    int row, end, next_end;
    float sum = 0;    // of this lane's row, once it has ended
    float carry = 0;  // of the row that is open at the end of the last chunk

    __device__ RowWindow(float* y, const int* ptr, int rows, int first_row)
        : y(y), ptr(ptr), rows(rows), row(first_row + threadIdx.x % WARP), end(end_of(row)),
          next_end(end_of(row + WARP)) {}

    __device__ int end_of(int any_row) const {
        return any_row < rows ? __ldg(ptr + any_row + 1) : NEVER;
    }

    // `first` is the position of the chunk among all nonzeros.
    __device__ __forceinline__ void add(const Floats& products, int first) {
        unsigned tails[WIDTH] = {};
        int previous_end = first;
        while (true) {
            const unsigned last = end - 1 - first;
            const unsigned holder = last < CHUNK ? 1u << last / WIDTH : 0;
#pragma unroll
            for (int j = 0; j < WIDTH; ++j)
                tails[j] |= __reduce_or_sync(ALL_LANES, last % WIDTH == j ? holder : 0);
            const Floats sums = segmented_sums(products, tails, carry);

            const int above = __shfl_up_sync(ALL_LANES, end, 1);
            const bool ends_here = holder && end > (threadIdx.x % WARP ? above : previous_end);
#pragma unroll
            for (int j = 0; j < WIDTH; ++j) {
                const float total = __shfl_sync(ALL_LANES, sums[j], last / WIDTH);
                if (ends_here && last % WIDTH == j) sum = total;
            }
            if (__any_sync(ALL_LANES, end > first + CHUNK)) {
                const float open = __shfl_sync(ALL_LANES, sums[WIDTH - 1], WARP - 1);
                carry = tails[WIDTH - 1] >> (WARP - 1) ? 0 : open;
                return;
            }
            y[row] = sum;
            previous_end = __shfl_sync(ALL_LANES, end, WARP - 1);
            sum = 0;
            row += WARP;
            end = next_end;
            next_end = end_of(row + WARP);
        }
    }
};

// What warps first..last-1 summed of a row that ends in warp `last`. Empties their boxes.
__device__ __forceinline__ float collect(Message* boxes, int first, int last) {
    float sum = 0;
    for (int warp = first + threadIdx.x % WARP; warp < last; warp += WARP) {
        sum += __uint_as_float(await(boxes + warp, peek(boxes + warp), FULL, 1).payload);
        post(boxes + warp, {});
    }
    return warp_sum(sum);
}

// `span` is a multiple of BATCH and `cached` of WIDTH.
__global__ void __launch_bounds__(BLOCK, 1)
multiply(float* y, const int* __restrict__ ptr, const unsigned* __restrict__ col,
         const float* __restrict__ val, const float* __restrict__ x, const unsigned char* faults,
         Message* boxes, int rows, unsigned x_size, int nonzeros, int span, int cached) {
    extern __shared__ __align__(16) float cache[];
    const int lane = threadIdx.x % WARP, warp = global_thread() / WARP;
    const int begin = min(1ll * warp * span, 1ll * nonzeros);
    const int end = begin + min(span, nonzeros - begin);
    const bool idle = warp > 0 && begin == end;

    Indices columns[LOADS];
    Floats values[LOADS];
    const auto load_batch = [&](int first) {
        const int own = first + lane * WIDTH;
        if (first + BATCH <= end) {
#pragma unroll
            for (int k = 0; k < LOADS; ++k) {
                columns[k] = load_streaming<WIDTH>(col + own + k * CHUNK);
                values[k] = load_streaming<WIDTH>(val + own + k * CHUNK);
            }
        } else {
#pragma unroll
            for (int k = 0; k < LOADS; ++k) {
                columns[k] = load_before(col, own + k * CHUNK, end);
                values[k] = load_before(val, own + k * CHUNK, end);
            }
        }
    };
    for (int i = threadIdx.x * WIDTH; i < cached; i += BLOCK * WIDTH)
        copy_async<WIDTH>(cache + i, x + i);
    commit_copies();
    load_batch(begin);
    const int first_row = warp == 0 ? 0 : row_of(begin, ptr, rows);
    const int first_row_begin = ptr[first_row], first_row_end = ptr[first_row + 1];
    RowWindow window(y, ptr, rows, first_row);
    const bool is_refused = refuses_offsets(faults, y, rows);
    wait_for_copies<0>();
    __syncthreads();
    if (idle || is_refused) return;

    int first = begin;
    do {
        Floats products[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; ++k)
#pragma unroll
            for (int j = 0; j < WIDTH; ++j) {
                const unsigned column = columns[k][j];
                const float factor = column < cached   ? cache[column]
                                     : column < x_size ? __ldg(x + column)
                                                       : nanf("");
                products[k][j] = values[k][j] * factor;
            }
        if (first + BATCH < end) load_batch(first + BATCH);
#pragma unroll
        for (int k = 0; k < LOADS; ++k) window.add(products[k], first + k * CHUNK);
        first += BATCH;
    } while (first < end);

    // Rows that cross spans: pass on the open one, then complete the first.
    if (window.end <= end) y[window.row] = window.sum;
    const bool holds_open_row = window.row < rows && window.end > end;
    if (holds_open_row && ptr[window.row] < end)
        post(boxes + warp, {FULL, __float_as_uint(window.carry)});
    if (first_row_begin < begin && first_row_end <= end) {
        const float own = lane == 0 ? y[first_row] : 0;
        const float earlier = collect(boxes, first_row_begin / span, warp);
        if (lane == 0) y[first_row] = earlier + own;
    }
}
