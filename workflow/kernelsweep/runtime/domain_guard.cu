// Keeps values outside their domain from a kernel. Elements are only bit patterns here.

using u64 = unsigned long long;

__device__ u64 first_index() { return blockIdx.x * static_cast<u64>(blockDim.x) + threadIdx.x; }
__device__ u64 index_step() { return gridDim.x * static_cast<u64>(blockDim.x); }

// The allowed patterns are those of two inclusive ranges. `copy` may be `given`.
template <typename Word>
__global__ void admit(Word* copy, const Word* given, u64 n, int* refused,
                      u64 first, u64 last, u64 other_first, u64 other_last) {
    for (u64 i = first_index(); i < n; i += index_step()) {
        Word word = given[i];
        if ((word < first || word > last) && (word < other_first || word > other_last)) {
            word = static_cast<Word>(first);
            *refused = 1;
        }
        copy[i] = word;
    }
}

// With all bits set, an element of any floating type is NaN.
__global__ void spoil(unsigned char* output, u64 nbytes, const int* refused) {
    if (!*refused) return;
    for (u64 i = first_index(); i < nbytes; i += index_step()) output[i] = 0xff;
}
