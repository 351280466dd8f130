// How threads share the rows of a matrix, and hold their parts in registers. geometry.py defines:
//
// BLOCK_SIZE  threads in a block
// TEAM        threads of a block that share a row, a power of two
// BLOCKS      blocks that share a row
// ACCESS      elements in a vector
// KEPT        vectors that a thread holds of each input
// RAGGED      whether rows may start and end between vectors; the matrices themselves do not start so
// LOOPS       whether a row may be longer than the stretch that is held
#pragma once

#include "element.cuh"
#include "vector.cuh"

constexpr int TEAMS = BLOCK_SIZE / TEAM, ROW_THREADS = TEAM * BLOCKS, STRETCH = ROW_THREADS * KEPT;
constexpr int SLOTS = KEPT + RAGGED;
static_assert(BLOCKS == 1 || TEAMS == 1);
static_assert(!RAGGED || TEAM >= 2 * ACCESS, "a thread for each element outside the vectors");

using Floats = Vector<float, ACCESS>;
using VectorBits = Word<sizeof(Element) * ACCESS>::type;
using ElementBits = Word<sizeof(Element)>::type;

// A vector of a row or one loose element, and the slot in which a thread holds it.
struct Piece {
    int slot, column;

    __device__ bool is_loose() const { return slot == KEPT; }
    __device__ int width() const { return is_loose() ? 1 : ACCESS; }
};

__device__ __forceinline__ long long own_row() {
    return 1LL * (blockIdx.x / BLOCKS) * TEAMS + threadIdx.x / TEAM;
}

// Among the threads that share a row.
__device__ __forceinline__ int own_place() {
    return blockIdx.x % BLOCKS * TEAM + threadIdx.x % TEAM;
}

// A row is a head, whole vectors and a tail. Head and tail go one element to a thread.
struct Share {
    long long offset;
    int head, vectors, loose;

    __device__ Share(long long row, int length, bool exists = true) : offset(row * length) {
        if (!exists) length = 0;
        head = RAGGED ? min(int(-offset & (ACCESS - 1)), length) : 0;
        vectors = unsigned(length - head) / ACCESS;
        loose = length - vectors * ACCESS;
    }

    // This thread's pieces of the stretch that begins at the vector `start`.
    template <typename Visit>
    __device__ __forceinline__ void each(int start, Visit visit) const {
        const int place = own_place();
#pragma unroll
        for (int slot = 0; slot < KEPT; ++slot) {
            const int vector = start + place + slot * ROW_THREADS;
            if (vector < vectors) visit(Piece{slot, head + vector * ACCESS});
        }
        if (RAGGED && start == 0 && place < loose)
            visit(Piece{KEPT, place < head ? place : place + vectors * ACCESS});
    }
};

__device__ __forceinline__ Floats widened(const unsigned (&words)[4]) {
    Floats values;
#pragma unroll
    for (int i = 0; i < ACCESS; ++i) {
        if constexpr (sizeof(Element) == sizeof(float)) values[i] = __uint_as_float(words[i]);
        else values[i] = i % 2 ? widened_pair(words[i / 2]).y : widened_pair(words[i / 2]).x;
    }
    return values;
}

template <typename Bits>
__device__ __forceinline__ void load_words(unsigned (&words)[4], const Element* address,
                                           bool evict_first) {
    const Bits* source = reinterpret_cast<const Bits*>(address);
    const Bits bits = evict_first ? __ldcs(source) : __ldg(source);
    memcpy(words, &bits, sizeof(bits));
}

template <typename Bits>
__device__ __forceinline__ void store_words(Element* address, const unsigned (&words)[4]) {
    Bits bits;
    memcpy(&bits, words, sizeof(bits));
    if (EVICT_FIRST) __stcs(reinterpret_cast<Bits*>(address), bits);
    else *reinterpret_cast<Bits*>(address) = bits;
}

// A thread's pieces of one input, as they lie in memory.
struct Held {
    const Element* matrix;
    float padding = 0;  // makes a vector of a loose element, and must leave a summary as it is
    unsigned words[SLOTS][4] = {};

    __device__ __forceinline__ void load(const Share& share, int start, bool last_use) {
        share.each(start, [&](Piece piece) {
            const Element* address = matrix + share.offset + piece.column;
            if (piece.is_loose()) load_words<ElementBits>(words[piece.slot], address, false);
            else load_words<VectorBits>(words[piece.slot], address, EVICT_FIRST && last_use);
        });
    }

    __device__ __forceinline__ Floats operator[](Piece piece) const {
        Floats values = widened(words[piece.slot]);
#pragma unroll
        for (int i = 1; i < ACCESS; ++i) values[i] = piece.is_loose() ? padding : values[i];
        return values;
    }

    // With a `zero` that the compiler cannot know, it widens the values again. Otherwise it would
    // keep the widened ones, which take twice the registers.
    __device__ __forceinline__ void disguise(unsigned zero) {
        if constexpr (sizeof(Element) < sizeof(float)) {
#pragma unroll
            for (int i = 0; i < SLOTS * 4; ++i) words[i / 4][i % 4] ^= zero;
        }
    }
};

// The piece's part of an array that has an element for each column.
__device__ __forceinline__ Floats of_columns(const Element* array, Piece piece) {
    if constexpr (RAGGED) {
        Floats values;
#pragma unroll
        for (int i = 0; i < ACCESS; ++i)
            values[i] = i < piece.width() ? float(load_vector<1>(array + piece.column + i)[0]) : 0;
        return values;
    } else {
        unsigned words[4] = {};
        load_words<VectorBits>(words, array + piece.column, false);
        return widened(words);
    }
}

// The same, fetched with the rows if there is room: later it queues behind other blocks' loads.
struct HeldColumns : Held {
    static constexpr bool EARLY = !RAGGED && KEPT <= 4;

    __device__ __forceinline__ void load(const Share& share, int start, bool) {
        if constexpr (EARLY)
            share.each(start, [&](Piece piece) {
                load_words<VectorBits>(words[piece.slot], matrix + piece.column, false);
            });
    }
    __device__ __forceinline__ Floats operator[](Piece piece) const {
        return EARLY ? widened(words[piece.slot]) : of_columns(matrix, piece);
    }
    __device__ __forceinline__ void disguise(unsigned) {}
};

__device__ __forceinline__ void round_into(unsigned (&words)[4], const Floats& values) {
#pragma unroll
    for (int i = 0; i < ACCESS; ++i) {
        if constexpr (sizeof(Element) == sizeof(float)) words[i] = __float_as_uint(values[i]);
        else if (i % 2 == 0) words[i / 2] = rounded_pair(values[i], values[(i + 1) % ACCESS]);
    }
}

__device__ __forceinline__ void store_rounded(Element* row, Piece piece, const Floats& values) {
    unsigned words[4];
    round_into(words, values);
    if (piece.is_loose()) store_words<ElementBits>(row + piece.column, words);
    else store_words<VectorBits>(row + piece.column, words);
}

// Reads the thread's share of the inputs, and calls add(summary, piece) for each piece.
template <typename Summary, bool READS_AGAIN = true, typename Add, typename... Inputs>
__device__ __forceinline__ Summary summarise(const Share& share, Add add, Inputs&... inputs) {
    Summary total = Summary::none();
    int start = 0;
#pragma unroll 1
    do {
        (inputs.load(share, start, !(LOOPS && READS_AGAIN)), ...);
        Summary own = Summary::none();  // of one stretch, so that long sums stay accurate
        share.each(start, [&](Piece piece) { add(own, piece); });
        if constexpr (LOOPS) total += own;
        else total = own;
    } while (LOOPS && (start += STRETCH) < share.vectors);
    return total;
}

// After `summarise`, stores map(piece) for each piece. It goes backwards: the end of the row is
// still in registers, and what came before it in the cache.
template <typename Map, typename... Inputs>
__device__ __forceinline__ void rewrite(Element* matrix, const Share& share, Map map,
                                        Inputs&... inputs) {
    (inputs.disguise(gridDim.y - 1), ...);
    int start = LOOPS ? max(share.vectors - 1, 0) / STRETCH * STRETCH : 0;
#pragma unroll 1
    for (;;) {
        share.each(start, [&](Piece piece) {
            store_rounded(matrix + share.offset, piece, map(piece));
        });
        if (start == 0) return;
        start -= STRETCH;
        (inputs.load(share, start, true), ...);
    }
}
