#include "async_copy.cuh"
#include "mailbox.cuh"
#include "reduce.cuh"
#include "scan.cuh"
#include "vector.cuh"

static_assert(ARCH * 10 == __CUDA_ARCH__);

struct Pair { int count; float share; };
__constant__ REAL first_row[32];

template <int WIDTH>
__global__ void use_headers(REAL* y, REAL* x, cudaTextureObject_t texture, Message* boxes,
                            unsigned* arrivals, const REAL* unused, Pair pair, long long h) {
    extern __shared__ REAL tile[];
    copy_async<WIDTH>(tile, x);
    commit_copies();
    wait_for_copies<0>();

    const Vector<REAL, WIDTH> vector = load_vector<WIDTH>(x + global_thread() % grid_threads());
    store_vector(y, vector);
    store_streaming(y, load_streaming<WIDTH>(x));

    REAL value = tile[0] + first_row[pair.count] + tex2D<REAL>(texture, pair.share, h);
    value = warp_reduce(value, Max{}) + warp_reduce(value, Min{}) + warp_sum(value);
    value = block_reduce(value, Sum{}, REAL(0)) + block_sum(value);
    value = block_sums_once<256>({value});
    value = warp_inclusive_sum(value) + block_inclusive_sum(value);
    if (last_to_arrive(arrivals, gridDim.x)) value += block_sum_of(x, gridDim.x);
    grid_sum(y, value, 1.0, x, arrivals);

    post(boxes, Message{1, 2});
    y[1] = await(boxes, peek(boxes), 1, 1).payload;
}
