// The executor's own kernels: they prepare and check a trial where its data is.
// Each leaves its finding in *found, which starts at zero. blockIdx.y is the rotation copy.

using u64 = unsigned long long;

// As in dtypes.py. The low bits are the size in bytes.
enum Type { UNSIGNED = 0x00, SIGNED = 0x10, REAL = 0x20, BFLOAT = 0x60, E4M3 = 0xa0, E5M2 = 0xe0 };

__device__ long long first_index() { return blockIdx.x * static_cast<long long>(blockDim.x) + threadIdx.x; }
__device__ long long index_step() { return gridDim.x * static_cast<long long>(blockDim.x); }

template <typename T>
__device__ T element(const void* array, long long i) { return static_cast<const T*>(array)[i]; }

__device__ long long read_integer(const void* array, int type, long long i) {
    switch (type) {
        case UNSIGNED | 1: return element<unsigned char>(array, i);
        case SIGNED | 1: return element<signed char>(array, i);
        case UNSIGNED | 2: return element<unsigned short>(array, i);
        case SIGNED | 2: return element<short>(array, i);
        case UNSIGNED | 4: return element<unsigned>(array, i);
        case SIGNED | 4: return element<int>(array, i);
        default: return element<long long>(array, i);
    }
}

__device__ float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

__device__ double read_real(const void* array, int type, long long i) {
    if (type == (REAL | 8)) return element<double>(array, i);
    if (type == (REAL | 4)) return element<float>(array, i);
    if (type == (UNSIGNED | 8)) return element<u64>(array, i);
    if (type == (REAL | 2)) return from_half(element<unsigned short>(array, i));
    if (type == (BFLOAT | 2)) return __uint_as_float(element<unsigned short>(array, i) << 16);
    if (type == (E5M2 | 1)) return from_half(element<unsigned char>(array, i) << 8);
    if (type != (E4M3 | 1)) return read_integer(array, type, i);
    const unsigned bits = element<unsigned char>(array, i), size = bits & 0x7f;
    // In a half's place its exponent is 8 too low. All ones is its only NaN.
    return 256 * from_half(size == 0x7f ? 0x7fff : (bits & 0x80) << 8 | size << 7);
}

// The bits of doubles that are not negative sort as integers do.
__device__ void keep_largest(u64* found, double value) {
    for (int distance = 16; distance > 0; distance /= 2)
        value = fmax(value, __shfl_xor_sync(0xffffffffu, value, distance));
    if (threadIdx.x % 32 == 0 && value > 0) atomicMax(found, __double_as_longlong(value));
}

template <typename T>
__device__ void add_up(T* found, T value) {
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(0xffffffffu, value, distance);
    if (threadIdx.x % 32 == 0) atomicAdd(found, value);
}

// Gives every copy the contents of `source` or, without one, repeats the bytes of `word`.
extern "C" __global__ void spread(u64* found, unsigned char* first, long long stride,
                                  long long nbytes, const unsigned char* source, u64 word) {
    unsigned char* target = first + blockIdx.y * stride;
    const bool aligned = (reinterpret_cast<u64>(target) | reinterpret_cast<u64>(source)) % 16 == 0;
    const long long vectors = aligned ? nbytes / 16 : 0;
    for (long long i = first_index(); i < vectors; i += index_step())
        reinterpret_cast<ulonglong2*>(target)[i] =
            source ? element<ulonglong2>(source, i) : make_ulonglong2(word, word);
    for (long long i = vectors * 16 + first_index(); i < nbytes; i += index_step())
        target[i] = source ? source[i] : word >> i % 8 * 8;
}

// A block that takes all of its multiprocessor's shared memory leaves `word` for the next kernel.
extern "C" __global__ void soil_shared(u64* found, int count, u64 word) {
    extern __shared__ u64 shared[];
    for (int i = threadIdx.x; i < count; i += blockDim.x) static_cast<volatile u64*>(shared)[i] = word;
}

// Mixed with its position, so that moving a value changes the sum too.
__device__ u64 mix(u64 value, u64 position) {
    value = (value + position * 0x9e3779b97f4a7c15ull) * 0xbf58476d1ce4e5b9ull;
    value = (value ^ value >> 32) * 0x94d049bb133111ebull;
    return value ^ value >> 29;
}

extern "C" __global__ void checksum(u64* found, const ulonglong2* words, long long count) {
    u64 sum = 0;
    for (long long i = first_index(); i < count; i += index_step()) {
        const ulonglong2 pair = words[i];
        sum += mix(pair.x, 2 * i) + mix(pair.y, 2 * i + 1);
    }
    add_up(found, sum);
}

// Finds `guard` minus the position of the first byte that is not `byte`.
extern "C" __global__ void damage(u64* found, const unsigned char* first, long long stride,
                                  long long guard, int byte) {
    for (long long i = first_index(); i < guard; i += index_step())
        if (first[blockIdx.y * stride + i] != byte) atomicMax(found, guard - i);
}

extern "C" __global__ void largest_size(u64* found, const void* values, int type, long long count,
                                        double sentinel) {
    double largest = 0;
    for (long long i = first_index(); i < count; i += index_step()) {
        const double size = fabs(read_real(values, type, i));
        if (size < sentinel) largest = fmax(largest, size);
    }
    keep_largest(found, largest);
}

// found[0] is the sum of (value / largest)^2 and found[1] the number of its terms.
extern "C" __global__ void sum_of_squares(double* found, const void* values, int type,
                                          long long count, double sentinel, double largest) {
    double sum = 0, terms = 0;
    for (long long i = first_index(); i < count; i += index_step()) {
        const double size = fabs(read_real(values, type, i));
        if (!(size < sentinel)) continue;
        terms += 1;
        if (size > 0) sum += (size / largest) * (size / largest);
    }
    add_up(found, sum);
    add_up(found + 1, terms);
}

// As error_measure.py defines it.
__device__ double error_of(const void* got, int type, const void* reference, int reference_type,
                           long long i, double scale) {
    const double infinity = __longlong_as_double(0x7ff0000000000000ll);
    const bool exact = !(type & REAL);
    if (exact && read_integer(got, type, i) == read_integer(reference, type, i)) return 0;
    const double value = read_real(got, type, i);
    const double wanted = read_real(reference, reference_type, i);
    if (!isfinite(wanted)) return value == wanted || (isnan(value) && isnan(wanted)) ? 0 : infinity;
    if (!exact && value == wanted) return 0;
    const double error = fabs(value - wanted) / (fabs(wanted) + scale);
    return isnan(error) ? infinity : fmax(error, 1e-300);
}

// Finds the largest error or, given that as `sought`, the complement of its first position.
extern "C" __global__ void largest_error(u64* found, const char* first, long long stride, int type,
                                         long long count, const void* const* answers, int options,
                                         int answer_type, double scale, double sought) {
    const char* got = first + blockIdx.y * stride;
    const void* first_answer = answers[0];
    double largest = 0;
    for (long long i = first_index(); i < count; i += index_step()) {
        double error = error_of(got, type, first_answer, answer_type, i, scale);
        for (int option = 1; option < options; ++option)
            error = fmin(error, error_of(got, type, answers[option], answer_type, i, scale));
        largest = fmax(largest, error);
        if (error == sought) {
            atomicMax(found, ~static_cast<u64>(blockIdx.y * count + i));
            break;
        }
    }
    if (sought < 0) keep_largest(found, largest);
}
