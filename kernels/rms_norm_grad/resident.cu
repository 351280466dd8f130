// Blocks are persistent. A thread has the same columns in each of its rows, so their part of dw
// stays in its registers. The next row is on its way while one is reduced, and with AHEAD the
// one after it is on its way to the cache. EVICT_FIRST marks only the stores.
#include "../rowwise/ahead.cuh"
#include "../rowwise/over_row.cuh"
#include "slopes.cuh"

static_assert(!LOOPS);

extern __shared__ float4 shared[];  // holds each thread's weights, and at the end the teams' dw

// From global memory they would queue behind the next row. They are kept widened, four to a part.
struct Weights {
    static constexpr int PARTS = (ACCESS + 3) / 4;

    static __device__ float4* place(Piece piece, int part) {
        return shared + (piece.slot * PARTS + part) * BLOCK_SIZE + threadIdx.x;
    }
    __device__ Weights(const Element* w, const Share& share) {
        share.each(0, [&](Piece piece) {
            const Floats values = of_columns(w, piece);
            float4 parts[PARTS] = {};
            memcpy(parts, &values, sizeof(values));
#pragma unroll
            for (int part = 0; part < PARTS; ++part) *place(piece, part) = parts[part];
        });
    }
    __device__ Floats operator[](Piece piece) const {
        float4 parts[PARTS];
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            const unsigned address = __cvta_generic_to_shared(place(piece, part));
            auto& [x, y, z, w] = parts[part];
            asm volatile("ld.volatile.shared.v4.f32 {%0, %1, %2, %3}, [%4];"  // or registers would keep them
                         : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "r"(address) : "memory");
        }
        Floats values;
        memcpy(&values, parts, sizeof(values));
        return values;
    }
};

// Into a row of floats, which in a ragged matrix does not start where the thread's vectors do.
__device__ __forceinline__ void store_sums(float* row, const Share& share,
                                           const float (&sums)[SLOTS][ACCESS]) {
    share.each(0, [&](Piece piece) {
        constexpr int STEP = RAGGED ? 1 : ACCESS < 4 ? ACCESS : 4;
#pragma unroll
        for (int first = 0; first < ACCESS; first += STEP) {
            Vector<float, STEP> values;
#pragma unroll
            for (int i = 0; i < STEP; ++i) values[i] = sums[piece.slot][first + i];
            if (first < piece.width()) store_vector(row + piece.column + first, values);
        }
    });
}

__global__ void __launch_bounds__(BLOCK_SIZE, RESIDENT_BLOCKS)
rms_norm_grad(Element* dx, float* partials, const Element* x, const Element* w, const Element* g,
              float epsilon, long long rows, int length) {
    OverRow<Sums<2>> over_row;
    allow_next_launch();
    const int stride = gridDim.x / BLOCKS * TEAMS, team = threadIdx.x / TEAM;
    long long row = own_row();
    Share share(row, length);
    Held next_xs{x}, next_gs{g};
    if (row < rows) next_xs.load(share, 0, false), next_gs.load(share, 0, false);

    const Weights ws(w, share);
    float dw[SLOTS][ACCESS] = {};
#pragma unroll 1
    for (; row - team < rows; row += stride) {
        Held xs = next_xs, gs = next_gs;
        Element* const out = dx + share.offset;
        share.offset += 1LL * stride * length;
        if (row + stride < rows) next_xs.load(share, 0, false), next_gs.load(share, 0, false);
        if (const long long later = row + 2LL * stride; AHEAD && later < rows)
            read_row_ahead(x, later, length), read_row_ahead(g, later, length);

        Sums<2> sums = {};
        if (row < rows) share.each(0, [&](Piece piece) {
            const Floats values = xs[piece], gradients = gs[piece], weights = ws[piece];
#pragma unroll
            for (int i = 0; i < ACCESS; ++i) {
                sums.of[0] += values[i] * values[i];
                sums.of[1] += gradients[i] * weights[i] * values[i];
            }
        });
        sums = over_row(sums);

        const Slopes slopes(sums.of[0], sums.of[1], length, epsilon);
        const unsigned zero = gridDim.y - 1;
        xs.disguise(zero), gs.disguise(zero);
        if (row < rows) share.each(0, [&](Piece piece) {
            Floats values = xs[piece];
            const Floats gradients = gs[piece], weights = ws[piece];
#pragma unroll
            for (int i = 0; i < ACCESS; ++i) {
                const float normed = slopes.r * values[i];
                dw[piece.slot][i] += gradients[i] * normed;
                values[i] = slopes.dx(gradients[i] * weights[i], normed);
            }
            store_rounded(out, piece, values);
        });
    }

    partials += 1LL * (blockIdx.x / BLOCKS) * length;
    if constexpr (TEAMS == 1) {
        store_sums(partials, share, dw);
    } else {
        float* const of_team = reinterpret_cast<float*>(shared);
        __syncthreads();
        store_sums(of_team + team * length, share, dw);
        __syncthreads();
        for (int column = threadIdx.x; column < length; column += BLOCK_SIZE) {
            float sum = 0;
#pragma unroll 8
            for (int each = 0; each < TEAMS; ++each) sum += of_team[each * length + column];
            partials[column] = sum;
        }
    }
}
