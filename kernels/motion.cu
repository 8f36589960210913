// Optical flow by block matching, in integers, as gpuseg/backends/interface/motion.py describes it.
#include "place.cuh"

constexpr int SIDE = 4, WINDOW = 8, MARGIN = (WINDOW - SIDE) / 2, SMOOTHNESS = 12, DISCONTINUITY = 4, STILL = 128;

struct Vector {
    int z, y, x;
};

__device__ __forceinline__ int within(int place, int length) { return min(max(place, 0), length - 1); }
__device__ __forceinline__ i64 parts(i64 length, i64 side) { return (length + side - 1) / side; }
__device__ __forceinline__ int length_of(Vector step) { return abs(step.z) + abs(step.y) + abs(step.x); }

KERNEL thumbnail(const u16* __restrict__ planes, i64 channels, i64 depth, i64 height, i64 width, i64 side,
              u8* __restrict__ cells) {
    Place cell(thread_index(), parts(depth, side), parts(height, side), parts(width, side));
    if (!cell.inside()) return;
    for (int colour = 0; colour < 3; ++colour) {
        u64 total = 0, count = 0;
        for (i64 channel = colour % channels; channel < channels; channel += 3)
            for (i64 z = cell.at[2] * side; z < min((cell.at[2] + 1) * side, depth); ++z)
                for (i64 y = cell.at[1] * side; y < min((cell.at[1] + 1) * side, height); ++y)
                    for (i64 x = cell.at[0] * side; x < min((cell.at[0] + 1) * side, width); ++x) {
                        u32 value = planes[((channel * depth + z) * height + y) * width + x];
                        total += value, count += value != 0;
                    }
        cells[4 * thread_index() + colour] = ((count > 1 ? total / count : total) + 63) >> 7;
        cells[4 * thread_index() + 3] = count > 0;
    }
}

// One block of a thumbnail, with the steps that the coarser flow proposes.
struct Block {
    const u32 *now, *before;
    const i32* coarse;
    Vector size, coarse_size, at;
    int shift, neighbours;

    __device__ __forceinline__ Vector proposal(int row) const {
        int z = within((at.z >> shift) + row / 9 - 1, coarse_size.z);
        int y = within((at.y >> shift) + row / 3 % 3 - 1, coarse_size.y);
        int x = within((at.x >> shift) + row % 3 - 1, coarse_size.x);
        const i32* step = coarse + 4 * ((z * coarse_size.y + y) * coarse_size.x + x);
        return {step[0] * (1 << shift), step[1] * (1 << shift), step[2] * (1 << shift)};
    }

    __device__ __forceinline__ u32 difference(Vector step) const {
        int top = SIDE * at.y - MARGIN, left = SIDE * at.x - MARGIN;
        u32 total = 0;
        for (int z = SIDE * at.z; z < min(SIDE * (at.z + 1), size.z); ++z)
            for (int y = top; y < top + WINDOW; ++y) {
                const u32* own = now + (z * size.y + within(y, size.y)) * size.x;
                const u32* other = before + (within(z + step.z, size.z) * size.y + within(y + step.y, size.y)) * size.x;
#pragma unroll
                for (int x = left; x < left + WINDOW; ++x)
                    total += __vsadu4(own[within(x, size.x)], other[within(x + step.x, size.x)]);
            }
        return total;
    }

    __device__ __forceinline__ u32 smoothness_cost(Vector step) const {
        int total = 0;
        for (int row = 0; row < neighbours; ++row) {
            Vector other = proposal(row);
            total += min(length_of({step.z - other.z, step.y - other.y, step.x - other.x}), DISCONTINUITY);
        }
        return SMOOTHNESS * total;
    }

    // A cost above a candidate's number, so that one minimum finds the cheapest, and the earliest of those.
    __device__ __forceinline__ u64 key(Vector step, u32 extra, u32 number) const {
        return (u64)(difference(step) + smoothness_cost(step) + extra) << 32 | number;
    }
};

__device__ __forceinline__ u64 least_in_warp(u64 key) {
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) key = min(key, __shfl_xor_sync(ALL_LANES, key, distance));
    return key;
}

// A warp takes a block, and its lanes share the candidates.
KERNEL match_blocks(const u32* __restrict__ now, const u32* __restrict__ before, i64 depth, i64 height, i64 width,
                    const i32* __restrict__ coarse, i64 coarse_depth, i64 coarse_height, i64 coarse_width, i64 shift,
                    i64 radius, i32* __restrict__ flow) {
    Place place(thread_index() / WARP, parts(depth, SIDE), parts(height, SIDE), parts(width, SIDE));
    if (!place.inside()) return;
    Block block{now, before, coarse, {(int)depth, (int)height, (int)width},
                {(int)coarse_depth, (int)coarse_height, (int)coarse_width},
                {(int)place.at[2], (int)place.at[1], (int)place.at[0]}, (int)shift, coarse_depth > 1 ? 27 : 9};

    auto proposed = [&](u32 number) { return number ? block.proposal(number - 1) : Vector{0, 0, 0}; };
    u64 least = least_in_warp(lane_index() <= block.neighbours ? block.key(proposed(lane_index()), 0, lane_index()) : ~0ull);
    Vector centre = proposed((u32)least);

    Vector reach{(int)min(radius, depth - 1), (int)min(radius, height - 1), (int)min(radius, width - 1)};
    int rows = 2 * reach.y + 1, columns = 2 * reach.x + 1, candidates = radius ? (2 * reach.z + 1) * rows * columns : 0;
    auto offset = [&](int number) {
        if (!number--) return Vector{0, 0, 0};
        return Vector{number / columns / rows - reach.z, number / columns % rows - reach.y, number % columns - reach.x};
    };
    auto moved = [&](Vector by) { return Vector{centre.z + by.z, centre.y + by.y, centre.x + by.x}; };
    least = least >> 32 << 32;
    for (int number = 1 + lane_index(); number <= candidates; number += WARP)
        least = min(least, block.key(moved(offset(number)), length_of(offset(number)), number));
    least = least_in_warp(least);

    if (lane_index() == 0) {
        Vector by = offset((u32)least), best = moved(by);
        i32* found = flow + 4 * (thread_index() / WARP);
        found[0] = best.z, found[1] = best.y, found[2] = best.x;
        found[3] = (u32)(least >> 32) - block.smoothness_cost(best) - length_of(by);
    }
}

KERNEL probe(const u8* __restrict__ values, const i32* __restrict__ basins, const i32* __restrict__ before, i64 depth,
             i64 height, i64 width, i64 channels, const i32* __restrict__ flow, i64 factor, i64 side,
             i32* __restrict__ own, i32* __restrict__ earlier, u8* __restrict__ readings) {
    i64 index = thread_index(), span = SIDE * factor;
    Place cell(index, parts(depth, side), parts(height, side), parts(width, side));
    if (!cell.inside()) return;
    i64 z = min(cell.at[2] * side + (cell.at[1] + cell.at[0]) % side, depth - 1);
    i64 y = min(cell.at[1] * side + (cell.at[2] + cell.at[0]) % side, height - 1);
    i64 x = min(cell.at[0] * side + (cell.at[2] + cell.at[1]) % side, width - 1);
    const i32* step = flow + 4 * ((z / span * parts(height, span) + y / span) * parts(width, span) + x / span);
    i64 row = within(z + factor * step[0], depth) * height + within(y + factor * step[1], height);
    i64 pixel = (z * height + y) * width + x;
    own[index] = basins[pixel];
    earlier[index] = before[row * width + within(x + factor * step[2], width)];
    for (int colour = 0; colour < 3; ++colour) {
        u32 total = 0, count = 0;
        for (i64 channel = colour % channels; channel < channels; channel += 3)
            total += values[pixel * channels + channel], ++count;
        readings[6 * index + colour] = total / count;
        readings[6 * index + 3 + colour] = within(STILL + step[colour], 256);
    }
}
