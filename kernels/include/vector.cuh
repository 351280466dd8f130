// Wide loads and stores of data that is touched once.
#pragma once

// WIDTH values that move in one instruction. The address must be a multiple of their size.
template <typename T, int WIDTH>
struct alignas(sizeof(T) * WIDTH) Vector {
    T values[WIDTH];
    __device__ T& operator[](int lane) { return values[lane]; }
    __device__ const T& operator[](int lane) const { return values[lane]; }
};

template <int BYTES> struct Word;
template <> struct Word<1> { using type = unsigned char; };
template <> struct Word<2> { using type = unsigned short; };
template <> struct Word<4> { using type = unsigned; };
template <> struct Word<8> { using type = uint2; };
template <> struct Word<16> { using type = uint4; };

// Through the read-only path: nothing may write the address while the kernel runs.
template <int WIDTH, typename T>
__device__ __forceinline__ Vector<T, WIDTH> load_vector(const T* address) {
    using Bits = typename Word<sizeof(T) * WIDTH>::type;
    const Bits bits = __ldg(reinterpret_cast<const Bits*>(address));
    Vector<T, WIDTH> vector;
    memcpy(&vector, &bits, sizeof(bits));
    return vector;
}

// Marked as the first to leave the cache.
template <int WIDTH, typename T>
__device__ __forceinline__ Vector<T, WIDTH> load_streaming(const T* address) {
    using Bits = typename Word<sizeof(T) * WIDTH>::type;
    const Bits bits = __ldcs(reinterpret_cast<const Bits*>(address));
    Vector<T, WIDTH> vector;
    memcpy(&vector, &bits, sizeof(bits));
    return vector;
}

template <int WIDTH, typename T>
__device__ __forceinline__ void store_vector(T* address, const Vector<T, WIDTH>& vector) {
    *reinterpret_cast<Vector<T, WIDTH>*>(address) = vector;
}

template <int WIDTH, typename T>
__device__ __forceinline__ void store_streaming(T* address, const Vector<T, WIDTH>& vector) {
    using Bits = typename Word<sizeof(T) * WIDTH>::type;
    Bits bits;
    memcpy(&bits, &vector, sizeof(bits));
    __stcs(reinterpret_cast<Bits*>(address), bits);
}

// 64 bits, because an array can have more than 2^31 elements.
__device__ __forceinline__ long long global_thread() {
    return static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ long long grid_threads() {
    return static_cast<long long>(gridDim.x) * blockDim.x;
}
