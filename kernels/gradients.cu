// Fixed-point gradients on a reduced grid. Planes are (channels, depth, height, width), one for each blockIdx.y.
// A cell holds 1 + 128 * intensity, or 0 if all its pixels are masked.
#include "place.cuh"

KERNEL shrink(const u8* __restrict__ values, const bool* __restrict__ mask, i64 depth, i64 height, i64 width,
              i64 z_factor, i64 y_factor, i64 x_factor, u16* __restrict__ planes, i64 grid_depth, i64 grid_height,
              i64 grid_width) {
    Place cell(thread_index(), grid_depth, grid_height, grid_width);
    if (!cell.inside()) return;
    u32 total = 0, count = 0;
    for (i64 z = cell.at[2] * z_factor; z < min((cell.at[2] + 1) * z_factor, depth); ++z)
        for (i64 y = cell.at[1] * y_factor; y < min((cell.at[1] + 1) * y_factor, height); ++y)
            for (i64 x = cell.at[0] * x_factor; x < min((cell.at[0] + 1) * x_factor, width); ++x) {
                i64 pixel = (z * height + y) * width + x;
                if (!mask || mask[pixel]) total += values[pixel * gridDim.y + blockIdx.y], ++count;
            }
    i64 plane = blockIdx.y * grid_depth * grid_height * grid_width;
    planes[plane + thread_index()] = count ? 1 + (128 * total + count / 2) / count : 0;
}

// Along an axis of `length` cells that are `step` apart.
KERNEL blur(const u16* __restrict__ planes, u16* __restrict__ blurred, i64 cells, const i32* __restrict__ taps,
            i64 radius, i64 step, i64 length) {
    if (thread_index() >= cells) return;
    i64 own = blockIdx.y * cells + thread_index(), position = (u32)thread_index() / (u32)step % (u32)length;
    u32 sum = 0, weight = 0;
    for (i64 offset = -min(radius, position); offset <= min(radius, length - 1 - position); ++offset) {
        u32 tap = taps[radius + offset], value = tap ? planes[own + offset * step] : 0;
        sum += tap * value, weight += value ? tap : 0;
    }
    blurred[own] = planes[own] ? (sum + weight / 2) / weight : 0;
}

// For z, y and x in turn: the squared differences of unmasked cells that are two apart, and how many pairs there are.
KERNEL variation(const u16* __restrict__ planes, i64 channels, i64 depth, i64 height, i64 width, u64* sums) {
    Place cell(thread_index(), depth, height, width);
    Run warp(0);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        i64 own = thread_index(), apart = 2 * cell.step(axis);
        bool paired = cell.inside() && cell.at[axis] + 2 < cell.size[axis] && planes[own] && planes[own + apart];
        u64 squares = 0;
        for (i64 channel = 0; paired && channel < channels; ++channel, own += depth * height * width) {
            i64 difference = (i64)planes[own + apart] - planes[own];
            squares += difference * difference;
        }
        squares = warp.sum(squares);
        u64 pairs = __popc(__ballot_sync(ALL_LANES, paired));
        if (warp.leads && pairs) atomicAdd(sums + 2 * (2 - axis), squares), atomicAdd(sums + 2 * (2 - axis) + 1, pairs);
    }
}

// The weighted sums of dx² + dy² + dz², dx² - dy² and 2 dx dy over the channels.
struct Structure {
    i64 energy = 0, along = 0, across = 0;

    __device__ __forceinline__ Structure(const u16* own, const Place& cell, const i32* weights, const i32* stretches,
                                         i64 channels) {
        for (i64 channel = 0; channel < channels; ++channel, own += cell.step(2) * cell.size[2]) {
            i64 d[3], weight = weights[channel];
#pragma unroll
            for (int axis = 0; axis < 3; ++axis) {  // a missing or masked neighbour counts as the cell itself
                i32 before = cell.has_previous(axis) ? own[-cell.step(axis)] : 0;
                i32 after = cell.has_next(axis) ? own[cell.step(axis)] : 0;
                d[axis] = stretches[2 - axis] * ((after ? after : *own) - (before ? before : *own));
            }
            energy += weight * (d[0] * d[0] + d[1] * d[1] + d[2] * d[2]);
            along += weight * (d[0] * d[0] - d[1] * d[1]);
            across += weight * 2 * d[0] * d[1];
        }
    }

    // Each operation here is correctly rounded, so the host gets the same.
    __device__ __forceinline__ u8 strength(double gain) const {
        return (u8)min(sqrt(sqrt((double)energy) * gain) + 0.5, 255.0);
    }

    // The octant of the doubled angle, with 5/12 for tan 22.5°.
    __device__ __forceinline__ u8 direction() const {
        i64 straight = max(along, -along), diagonal = max(across, -across);
        if (12 * diagonal < 5 * straight) return along > 0;
        return 12 * straight < 5 * diagonal ? 2 + (across > 0) : 4 + (along > 0) + 2 * (across > 0);
    }
};

KERNEL describe_cells(const u16* __restrict__ fine, const u16* __restrict__ coarse, i64 channels, i64 depth, i64 height,
                i64 width, const i32* __restrict__ weights, const i32* __restrict__ stretches, double fine_gain,
                double coarse_gain, u8* __restrict__ cues) {
    i64 index = thread_index();
    Place cell(index, depth, height, width);
    if (!cell.inside()) return;
    Structure detail(fine + index, cell, weights, stretches, channels);
    cues[3 * index] = detail.strength(fine_gain);
    cues[3 * index + 1] = detail.direction();
    cues[3 * index + 2] = Structure(coarse + index, cell, weights, stretches + 3, channels).strength(coarse_gain);
}
