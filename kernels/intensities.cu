// Measure samples of type SAMPLE, and turn them into intensities.
#include "common.cuh"

#ifndef SAMPLE
#define SAMPLE float
#endif

constexpr u64 SIGN = 1ull << 63;
// As in gpuseg/data/intensities.py.
constexpr int BULK = 0, LIMIT = 1, FOOT = 2, STEEPEST_SLOPE = 8, LONGEST_SLOPE = 64;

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

// Whether the row falls gently from a pixel to the foot, in the direction `step`. So many `pixels` lie that way.
__device__ bool slopes(const SAMPLE* values, const bool* mask, i64 pixel, i64 step, i64 pixels, i64 channels,
                       double sign, double bulk, double foot) {
    double rise = sign * to_double(values[pixel * channels]) - bulk;
    for (i64 distance = 1; distance <= pixels && distance <= LONGEST_SLOPE; ++distance) {
        i64 other = pixel + step * distance;
        double lower = sign * to_double(values[other * channels]) - bulk;
        if ((mask && !mask[other]) || lower == rise || lower * STEEPEST_SLOPE < rise) return false;
        rise = lower;
        if (rise <= foot) return true;
    }
    return false;
}

// One channel for each blockIdx.y. `found` has a survey's three arrays; the first two are ordered maxima.
KERNEL survey(const SAMPLE* values, const bool* mask, const double* bounds, u64* found, i64 pixels, i64 width,
              i64 channels) {
    const double lowest = __longlong_as_double(0xfff0000000000000ull);
    values += blockIdx.y, bounds += blockIdx.y, found += blockIdx.y;
    double limit[2] = {bounds[2 * LIMIT * channels], bounds[(2 * LIMIT + 1) * channels]};
    double extreme[2] = {lowest, lowest}, inlier[2] = {lowest, lowest};
    u32 outliers[2] = {0, 0};
    for (i64 pixel = thread_index(); pixel < pixels; pixel += (i64)gridDim.x * BLOCK) {
        if (mask && !mask[pixel]) continue;
        double here = to_double(values[pixel * channels]);
        bool inside = -here <= limit[0] && here <= limit[1];
#pragma unroll
        for (int side = 0; side < 2; ++side) {
            double sign = side ? 1 : -1, value = sign * here;
            if (!inside && value <= limit[side]) continue;
            bool counts = inside;
            if (!inside) {
                double bulk = bounds[(2 * BULK + side) * channels], foot = bounds[(2 * FOOT + side) * channels];
                i64 x = (u32)pixel % (u32)width;
                counts = slopes(values, mask, pixel, -1, x, channels, sign, bulk, foot) &&
                         slopes(values, mask, pixel, 1, width - 1 - x, channels, sign, bulk, foot);
            }
            extreme[side] = fmax(extreme[side], value);
            if (counts) inlier[side] = fmax(inlier[side], value);
            outliers[side] += !counts;
        }
    }
    Run warp(0);
    auto greater = [](double a, double b) { return fmax(a, b); };
#pragma unroll
    for (int side = 0; side < 2; ++side) {
        double farthest = warp.reduce(extreme[side], greater), farthest_inlier = warp.reduce(inlier[side], greater);
        u32 count = warp.sum(outliers[side]);
        if (!warp.leads) continue;
        atomicMax(found + side * channels, ordered(farthest));
        atomicMax(found + (2 + side) * channels, ordered(farthest_inlier));
        if (count) atomicAdd(found + (4 + side) * channels, (u64)count);
    }
}

// `mapping` has the rows shrink, low and span.
KERNEL convert(const SAMPLE* values, const double* mapping, u8* intensities, i64 pixels, i64 channels) {
    i64 first = (i64)blockIdx.x * BLOCK * channels;
    for (u32 i = threadIdx.x; i < BLOCK * channels && first + i < pixels * channels; i += BLOCK) {
        const double* map = mapping + i % (u32)channels;
        double intensity = (to_double(values[first + i]) * map[0] - map[channels]) * 255 / map[2 * channels] + 0.5;
        intensities[first + i] = intensity > 0 ? (u8)fmin(intensity, 255.0) : 0;
    }
}
