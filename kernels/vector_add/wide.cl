#define JOINED(name, width) name##width
#define WIDE(name, width) JOINED(name, width)

typedef WIDE(float, WIDTH) Vector;

__kernel void add(__global float* restrict c, __global const float* restrict a,
                  __global const float* restrict b, long n) {
    const long first = get_global_id(0) * WIDTH;
    // The start of an OpenCL buffer is aligned for every vector type.
    if (first + WIDTH <= n)
        *(__global Vector*)(c + first) =
            *(__global const Vector*)(a + first) + *(__global const Vector*)(b + first);
    else
        for (long i = first; i < n; ++i) c[i] = a[i] + b[i];
}
