// Read the patches from which a picture's settings are chosen. A pixel is `size` bytes, whatever their type.
#include "common.cuh"

// As in gpuseg/data/intensities.py.
constexpr int PATCH_PIXELS = 64;
constexpr u8 TEXTURED = 0, FLAT = 1, EMPTY = 2;

// The index of a patch's pixel k, or -1 if it is masked or outside.
__device__ __forceinline__ i64 patch_pixel(const bool* mask, const i32* origin, int k, i64 height, i64 width, i64 down,
                                           i64 across) {
    i64 y = origin[1] + (k >> 4) * down + (k >> 1 & 1), x = origin[2] + (k >> 2 & 3) * across + (k & 1);
    i64 pixel = (origin[0] * height + y) * width + x;
    return y < height && x < width && (!mask || mask[pixel]) ? pixel : -1;
}

KERNEL classify(const void* values, i64 size, const bool* mask, const i32* origins, i64 patches, i64 height, i64 width,
                i64 down, i64 across, u8* kinds) {
    const u8* bytes = (const u8*)values;
    i64 patch = thread_index(), first = -1;
    if (patch >= patches) return;
    bool differs = false;
    for (int k = 0; k < PATCH_PIXELS && !differs; ++k) {
        i64 pixel = patch_pixel(mask, origins + 3 * patch, k, height, width, down, across);
        if (pixel < 0) continue;
        if (first < 0) first = pixel;
        for (i64 byte = 0; byte < size; ++byte) differs |= bytes[pixel * size + byte] != bytes[first * size + byte];
    }
    kinds[patch] = differs ? TEXTURED : first < 0 ? EMPTY : FLAT;
}

KERNEL gather(const void* values, i64 size, const bool* mask, const i32* origins, i64 patches, i64 height, i64 width,
              i64 down, i64 across, void* pixels, bool* seen) {
    i64 at = thread_index();
    if (at >= patches * PATCH_PIXELS) return;
    i64 pixel = patch_pixel(mask, origins + 3 * (at / PATCH_PIXELS), at % PATCH_PIXELS, height, width, down, across);
    seen[at] = pixel >= 0;
    for (i64 byte = 0; byte < size; ++byte)
        ((u8*)pixels)[at * size + byte] = pixel < 0 ? 0 : ((const u8*)values)[pixel * size + byte];
}
