// The edge map: every edge's weight, from the intensities or from their averages.
#include "common.cuh"

#ifndef CHANNELS
#define CHANNELS 3
#endif

constexpr int GROUP = CHANNELS < 4 ? CHANNELS : 4;  // the channels that one thread averages

KERNEL weigh(const u8* __restrict__ compared, const bool* __restrict__ mask, u16* __restrict__ edges, i64 depth,
             i64 height, i64 width, i64 dims) {
    i64 pixel = thread_index();
    if (pixel >= depth * height * width) return;
    u32 line = (u32)pixel / (u32)width, z = depth == 1 ? 0 : line / (u32)height;
    bool inside[3] = {pixel - line * width + 1 < width, line - z * height + 1 < height, z + 1 < depth};
#pragma unroll
    for (int direction = 0; direction < 3; ++direction) {
        if (direction == dims) break;
        i64 other = pixel + step_along(direction, width, width * height);
        int weight = MISSING;
        if (inside[direction] && (!mask || (mask[pixel] && mask[other]))) {
            weight = 0;
            for (int channel = 0; channel < CHANNELS; ++channel)
                weight = max(weight, abs(compared[pixel * CHANNELS + channel] - compared[other * CHANNELS + channel]));
        }
        edges[pixel * dims + direction] = weight;
    }
}

// A thread slides its window down `run` rows of one column. Each row, the window's lower rim enters and its upper
// rim leaves. There is one group of channels for each blockIdx.y.
KERNEL average(const u8* __restrict__ intensities, const bool* __restrict__ mask, u8* __restrict__ means, i64 depth,
               i64 height, i64 width, i64 delta, i64 run) {
    i64 runs = (height + run - 1) / run, index = thread_index();
    if (index >= depth * runs * width) return;
    i32 x = (u32)index % (u32)width, column = (u32)index / (u32)width;
    i32 z = column / (i32)runs, top = column % (i32)runs * run, first_channel = blockIdx.y * GROUP;
    i64 sums[GROUP] = {}, count = 0;

    auto add = [&](i64 pixel, int sign) {
        if (mask && !mask[pixel]) return;
        count += sign;
#pragma unroll
        for (int k = 0; k < GROUP; ++k)
            if (first_channel + k < CHANNELS) sums[k] += sign * intensities[pixel * CHANNELS + first_channel + k];
    };

    for (i64 y = top; y < min(top + run, height); ++y) {
        for (i64 plane = max(z - delta, 0ll); plane <= min(z + delta, depth - 1); ++plane) {
            i64 radius = delta - abs((i32)plane - z);
            for (i64 across = max(x - radius, 0ll); across <= min(x + radius, width - 1); ++across) {
                i64 half = radius - abs((i32)across - x), start = plane * height * width + across;
                if (y == top) {
                    for (i64 row = max(y - half, 0ll); row <= min(y + half, height - 1); ++row) add(start + row * width, 1);
                    continue;
                }
                if (y + half < height) add(start + (y + half) * width, 1);
                if (y - half > 0) add(start + (y - half - 1) * width, -1);
            }
        }
        u8* mean = means + ((z * height + y) * width + x) * CHANNELS + first_channel;
#pragma unroll
        for (int k = 0; k < GROUP; ++k)
            if (first_channel + k < CHANNELS) mean[k] = count ? (u8)((double)sums[k] / count + 0.5) : 0;
    }
}
