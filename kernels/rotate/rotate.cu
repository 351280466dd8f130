#include "vector.cuh"

// A thread resamples WIDTH adjacent pixels. (cosine, sine) includes the division by the scale.
// The texture's border supplies the zeros outside the source.
template <int WIDTH>
__global__ void resample(unsigned char* image, cudaTextureObject_t source, int height, int width,
                         int source_height, int source_width, float cosine, float sine) {
    const int x = (blockIdx.x * blockDim.x + threadIdx.x) * WIDTH;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;

    const float v = y - 0.5f * height;
    Vector<unsigned char, WIDTH> pixels;
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) {
        const float u = x + k - 0.5f * width;
        const float p = u * cosine + v * sine + 0.5f * source_width;
        const float q = v * cosine - u * sine + 0.5f * source_height;
        // The texture unit keeps few fractional bits, so ask it for the middle of the texel.
        const float value = tex2D<float>(source, floorf(p) + 0.5f, floorf(q) + 0.5f);
        pixels[k] = min(__float2uint_rz(value), 255u);  // NaN and what is negative become 0
    }
    store_vector(image + 1ll * y * width + x, pixels);
}
