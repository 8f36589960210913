// Measure samples of type SAMPLE, and turn them into tones.
#include "common.cuh"

#ifndef SAMPLE
#define SAMPLE float
#endif

constexpr u64 SIGN = 1ull << 63;

__device__ __forceinline__ bool is_finite(double value) { return value - value == 0; }

// Integers that sort as the doubles do, so that integer atomics can keep extremes.
__device__ __forceinline__ u64 ordered(double value) {
    u64 bits = __double_as_longlong(value);
    return bits & SIGN ? ~bits : bits | SIGN;
}

KERNEL usable(const SAMPLE* values, const bool* mask, bool* keep, u32* hidden, i64 pixels, i64 channels) {
    i64 pixel = thread_index();
    bool counts = true;
    if (pixel < pixels) {
        counts = !mask || mask[pixel];
        for (i64 channel = 0; channel < channels; ++channel) counts &= is_finite(values[pixel * channels + channel]);
        keep[pixel] = counts;
    }
    block_reserve(hidden, !counts);
}

// One channel for each blockIdx.y. `extremes` has four rows of ordered maxima: of -p, p, -max(p, p') and min(p, p').
KERNEL survey(const SAMPLE* values, const bool* mask, u64* extremes, u32* off_grid, i64 depth, i64 height, i64 width,
              i64 channels, i64 pairs) {
    const double lowest = __longlong_as_double(0xfff0000000000000ull);
    double found[4] = {lowest, lowest, lowest, lowest};
    bool off = false;
    for (i64 pixel = thread_index(); pixel < depth * height * width; pixel += (i64)gridDim.x * BLOCK) {
        if (mask && !mask[pixel]) continue;
        double here = to_double(values[pixel * channels + blockIdx.y]);
        found[0] = fmax(found[0], -here);
        found[1] = fmax(found[1], here);
        if (!pairs) {
            off |= fabs(here * 255 - rint(here * 255)) > 0.01;
            continue;
        }
        u32 line = (u32)pixel / (u32)width, z = line / (u32)height;
        bool inside[3] = {pixel - line * width + 1 < width, line - z * height + 1 < height, z + 1 < depth};
#pragma unroll
        for (int direction = 0; direction < 3; ++direction) {
            i64 other = pixel + step_along(direction, width, width * height);
            if (!inside[direction] || (mask && !mask[other])) continue;
            double there = to_double(values[other * channels + blockIdx.y]);
            found[2] = fmax(found[2], -fmax(here, there));
            found[3] = fmax(found[3], fmin(here, there));
        }
    }
    if (off) *off_grid = 1;
    Run warp(0);
#pragma unroll
    for (int row = 0; row < 4; ++row) {
        double best = warp.reduce(found[row], [](double a, double b) { return fmax(a, b); });
        if (warp.leads) atomicMax(extremes + row * channels + blockIdx.y, ordered(best));
    }
}

// `mapping` has the rows shrink, low and span.
KERNEL convert(const SAMPLE* values, const double* mapping, u8* tones, i64 pixels, i64 channels) {
    i64 first = (i64)blockIdx.x * BLOCK * channels;
    for (u32 i = threadIdx.x; i < BLOCK * channels && first + i < pixels * channels; i += BLOCK) {
        const double* map = mapping + i % (u32)channels;
        double tone = (to_double(values[first + i]) * map[0] - map[channels]) * 255 / map[2 * channels] + 0.5;
        tones[first + i] = tone > 0 ? (u8)fmin(tone, 255.0) : 0;
    }
}
