// RGB to YCbCr: full-range BT.601 as in JFIF, rounded half up.
#include "common.cuh"

KERNEL to_ycbcr(const u8* __restrict__ values, u8* __restrict__ converted, i64 pixels) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    i32 red = values[3 * pixel], green = values[3 * pixel + 1], blue = values[3 * pixel + 2];
    // The chroma coefficients are JFIF's six digits, over their common factor of 32.
    converted[3 * pixel] = (299 * red + 587 * green + 114 * blue + 500) / 1000;
    converted[3 * pixel + 1] = min((4015625 - 5273 * red - 10352 * green + 15625 * blue) / 31250, 255);
    converted[3 * pixel + 2] = min((4015625 + 15625 * red - 13084 * green - 2541 * blue) / 31250, 255);
}
