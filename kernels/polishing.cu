// Move a picture's borders by a pixel, as gpuseg/backends/cpu/polishing.py defines.
#include "place.cuh"

// One pass: the pixels of one parity, none of which is another's neighbour.
KERNEL polish(i32* labels, i64 depth, i64 height, i64 width, const u8* __restrict__ values, const u8* __restrict__ means,
              i64 channels, const i64* __restrict__ pulls, i64 parity_y, i64 parity_x) {
    Place square(thread_index(), depth, height / 2, width / 2);
    i64 z = square.at[2], y = 2 * square.at[1] + parity_y, x = 2 * square.at[0] + parity_x;
    if (!square.inside() || y < 1 || x < 1 || y >= height - 1 || x >= width - 1) return;
    i64 pixel = (z * height + y) * width + x, pull = pulls[z];
    i32 *at = labels + pixel, own = *at;
    const i32 ring[8] = {at[-width], at[1 - width], at[1], at[width + 1], at[width], at[width - 1], at[-1], at[-width - 1]};
    int sides = 0, joints = 0;
#pragma unroll
    for (int side = 0; side < 8; side += 2) {
        sides += ring[side] == own;
        joints += ring[side] == own && ring[side + 1] == own && ring[(side + 2) % 8] == own;
    }
    if (!own || sides == 4 || sides - joints != 1) return;

    const i32 choices[5] = {own, ring[0], ring[6], ring[2], ring[4]};
    i64 best = 0;
#pragma unroll
    for (int choice = 0; choice < 5; ++choice) {
        i32 label = choices[choice];
        if (!label || (choice && label == own)) continue;
        i64 score = 0;
#pragma unroll
        for (int neighbour = 0; neighbour < 8; ++neighbour) score += pull * (ring[neighbour] == label);
        for (i64 channel = 0; channel < channels; ++channel) {
            int difference = values[pixel * channels + channel] - means[label * channels + channel];
            score -= difference < 0 ? -difference : difference;
        }
        if (!choice || score > best) best = score, *at = label;
    }
}
