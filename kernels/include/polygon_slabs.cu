// Each block cuts the polygon into horizontal slabs and lists the edges that reach into each, in
// shared memory. A point then meets a few edges instead of all. Any polygon is right; the more
// edges a horizontal line crosses, the fewer slabs fit.
#include "polygon.cuh"
#include "scan.cuh"
#include "vector.cuh"

struct alignas(16) Edge {
    float x, y, other_y, slope;
};

struct Index {
    Edge* edges;  // grouped by slab
    int* starts;  // of each slab's edges, and the end of the last
    float left, right, bottom, top, slabs_per_unit;

    // Never decreases as y grows, so an edge is in every slab from its lower end's to its upper's.
    __device__ int slab_of(float y) const {
        return min(__float2int_rz((y - bottom) * slabs_per_unit), SLABS - 1);
    }

    __device__ __forceinline__ int contains(float x, float y) const {
        // Left of the polygon a ray crosses an even number of edges.
        if (!(x >= left && x <= right && y >= bottom && y < top)) return 0;
        const int slab = slab_of(y), end = starts[slab + 1];
        int parity = 0;
#pragma unroll 1
        for (int k = starts[slab]; k < end; ++k) {
            const Edge edge = edges[k];
            parity ^= ((edge.y > y) != (edge.other_y > y)) & (x < edge.x + edge.slope * (y - edge.y));
        }
        return parity;
    }
};

template <typename Visit>
__device__ __forceinline__ void for_each_edge(const float2* vertices, int count, Visit visit) {
    for (int j = threadIdx.x; j < count; j += BLOCK) {
        const float2 here = vertices[j], before = vertices[j ? j - 1 : count - 1];
        visit(Edge{here.x, here.y, before.y, (before.x - here.x) / (before.y - here.y)});
    }
}

// `capacity` entries of `edges` are there to fill: at least three for each vertex.
__device__ __forceinline__ Index build_index(Edge* edges, int capacity, const float2* vertices,
                                             int count) {
    __shared__ int starts[SLABS + 1];
    const float far = __int_as_float(0x7f800000);
    float left = far, right = -far, bottom = far, top = -far, climb = 0;
    for_each_edge(vertices, count, [&](Edge edge) {
        left = fminf(left, edge.x), right = fmaxf(right, edge.x);
        bottom = fminf(bottom, edge.y), top = fmaxf(top, edge.y);
        climb += fabsf(edge.y - edge.other_y);
    });
    for (int slab = threadIdx.x; slab <= SLABS; slab += BLOCK) starts[slab] = 0;
    Index index = {edges, starts, block_reduce(left, Min{}, far), block_reduce(right, Max{}, -far),
                   block_reduce(bottom, Min{}, far), block_reduce(top, Max{}, -far)};
    // An edge is in at most two slabs more than its height holds; a third allows for rounding.
    climb = block_sum(climb);
    const float finest = fminf(SLABS / (index.top - index.bottom), (capacity - 3 * count) / climb);
    index.slabs_per_unit = finest < far ? finest : 0;

    const auto enter_edges = [&](bool fill) {
        for_each_edge(vertices, count, [&](Edge edge) {
            const int last = index.slab_of(fmaxf(edge.y, edge.other_y));
            for (int slab = index.slab_of(fminf(edge.y, edge.other_y)); slab <= last; ++slab)
                if (fill) edges[atomicSub(starts + slab, 1) - 1] = edge;
                else atomicAdd(starts + slab, 1);
        });
        __syncthreads();
    };
    // Count, sum up to the end of each slab, and fill each slab from its end back to its start.
    enter_edges(false);
    constexpr int SHARE = SLABS / BLOCK;
    static_assert(SHARE * BLOCK == SLABS);
    int* const own = starts + threadIdx.x * SHARE;
    for (int k = 1; k < SHARE; ++k) own[k] += own[k - 1];
    const int through = block_inclusive_sum(own[SHARE - 1]), before = through - own[SHARE - 1];
    for (int k = 0; k < SHARE; ++k) own[k] += before;
    if (threadIdx.x == BLOCK - 1) starts[SLABS] = through;
    __syncthreads();
    enter_edges(true);
    return index;
}

__global__ void __launch_bounds__(BLOCK, RESIDENT)
classify(int* __restrict__ inside, const float* __restrict__ points, long long n,
         const float2* __restrict__ vertices, int count, int capacity) {
    extern __shared__ Edge edges[];
    constexpr int STRIDE = 2 * BLOCK, TILE = STRIDE * LOADS;  // a load holds two points
    const long long whole = n / TILE * TILE, step = 1ll * gridDim.x * TILE;
    long long first = 1ll * blockIdx.x * TILE + 2 * threadIdx.x;

    Vector<float, 4> next[LOADS];
    const auto load_tile = [&](long long from) {
        if (from >= whole) return;
#pragma unroll
        for (int k = 0; k < LOADS; ++k) next[k] = load_streaming<4>(points + 2 * (from + k * STRIDE));
    };
    load_tile(first);
    if (!are_finite(vertices, count)) {
        for (long long i = global_thread(); i < n; i += grid_threads()) inside[i] = NO_POLYGON;
        return;
    }
    const Index index = build_index(edges, capacity, vertices, count);

    for (; first < whole; first += step) {
        Vector<float, 4> pairs[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; ++k) pairs[k] = next[k];
        load_tile(first + step);
#pragma unroll
        for (int k = 0; k < LOADS; ++k) {
            const Vector<int, 2> found = {index.contains(pairs[k][0], pairs[k][1]),
                                          index.contains(pairs[k][2], pairs[k][3])};
            store_streaming(inside + first + k * STRIDE, found);
        }
    }
    for (long long i = whole + global_thread(); i < n; i += grid_threads())
        inside[i] = index.contains(points[2 * i], points[2 * i + 1]);
}
