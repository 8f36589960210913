// Weigh each edge by the whole gradient at its midpoint, as gpuseg/backends/cpu/gradient_weights.py does.
#include "common.cuh"

#ifndef CHANNELS
#define CHANNELS 3
#endif
#ifndef DIMS
#define DIMS 2
#endif

constexpr int SUBSTEPS = 16, RIDGE_SLOPE = 32;
constexpr int LARGEST_ENERGY = 255ll * 255 * 255 * 255 / 16;

// The steps from a pixel to its two neighbours along one axis. A neighbour that is missing is the pixel itself.
struct Neighbours {
    i32 before, after;

    Neighbours() = default;

    // An edge that would wrap to the next row or slice is missing too, so only the very first pixels need a test.
    __device__ __forceinline__ Neighbours(const u16* edges, i64 pixel, int direction, i32 step)
        : before(pixel >= step && edges[(pixel - step) * DIMS + direction] < MISSING ? -step : 0),
          after(edges[pixel * DIMS + direction] < MISSING ? step : 0) {}
};

template <typename T>
__device__ __forceinline__ void blur_pixel(const T* source, int scale, const u16* edges, i16* result, i64 pixels,
                                           int direction, i32 step) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    Neighbours to(edges, pixel, direction, step);
    for (int channel = 0; channel < CHANNELS; ++channel) {
        auto at = [&](i64 place) { return (int)source[place * CHANNELS + channel]; };
        int sum = at(pixel + to.before) + 2 * at(pixel) + at(pixel + to.after);
        result[pixel * CHANNELS + channel] = (scale * sum + 2) >> 2;
    }
}

// One pass of [1, 2, 1] / 4. The first reads the intensities, and the others the pass before.
KERNEL blur_first(const u8* __restrict__ source, const u16* __restrict__ edges, i16* __restrict__ result, i64 pixels,
                  i64 direction, i64 step) {
    blur_pixel(source, SUBSTEPS, edges, result, pixels, direction, step);
}

KERNEL blur_again(const i16* __restrict__ source, const u16* __restrict__ edges, i16* __restrict__ result, i64 pixels,
                  i64 direction, i64 step) {
    blur_pixel(source, 1, edges, result, pixels, direction, step);
}

// The whole part of the fourth root of 16 × `energy`. The estimate is within 1 of it, however the device rounds.
__device__ __forceinline__ u32 weight_of(int energy) {
    u32 power = 16u * min(energy, LARGEST_ENERGY), root = min((int)(sqrtf(sqrtf((float)power)) + 0.5f), 255);
    return root - (root * root * root * root > power);
}

KERNEL weigh(const u8* __restrict__ sharp, const i16* __restrict__ blurred, const u8* __restrict__ ridges,
             const u16* __restrict__ edges, u16* __restrict__ result, i64 pixels, i64 width, i64 plane, i64 least) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
#pragma unroll
    for (int direction = 0; direction < DIMS; ++direction) {
        u32 weight = edges[pixel * DIMS + direction];
        if (weight < MISSING && weight >= least) {
            i64 ends[2] = {pixel, pixel + step_along(direction, width, plane)};
            Neighbours across[DIMS - 1][2];
#pragma unroll
            for (int other = 1; other < DIMS; ++other)
                for (int end = 0; end < 2; ++end) {
                    int axis = (direction + other) % DIMS;
                    across[other - 1][end] = Neighbours(edges, ends[end], axis, step_along(axis, width, plane));
                }

            int ridge = ridges ? (ridges[ends[0]] + ridges[ends[1]]) * RIDGE_SLOPE / 2 : 0, greatest = ridge * ridge;
            for (int channel = 0; channel < CHANNELS; ++channel) {
                auto at = [&](i64 place) { return (int)blurred[place * CHANNELS + channel]; };
                int along = abs(at(ends[1]) - at(ends[0])), energy = 16 * along * along;
#pragma unroll
                for (int other = 1; other < DIMS; ++other) {
                    int sum = 0;
                    for (int end = 0; end < 2; ++end) {
                        Neighbours to = across[other - 1][end];
                        sum += at(ends[end] + to.after) - at(ends[end] + to.before);
                    }
                    energy += sum * sum;
                }
                int step = SUBSTEPS * abs(sharp[ends[1] * CHANNELS + channel] - sharp[ends[0] * CHANNELS + channel]);
                int excess = max(4 * step - 6 * along, 0);
                greatest = max(greatest, energy + min(excess * excess, energy));
            }
            weight = max(weight_of(greatest), (u32)least);
        }
        result[pixel * DIMS + direction] = weight;
    }
}
