// Each region's histograms, co-occurrence matrices and moments. Tables have a row for each label from 1.
// Lanes that add to one counter pool their additions, so a flat picture makes one atomic for each warp, not 32.
#include "place.cuh"

// The lanes of a warp that lie in this lane's region. Every lane must take part.
struct Fellows {
    i32 label;
    u32 lanes;

    __device__ __forceinline__ explicit Fellows(i32 label) : label(label), lanes(__match_any_sync(ALL_LANES, label)) {}

    __device__ __forceinline__ void count(u64* table, i64 row_length, u32 column) const {
        u32 alike = lanes & __match_any_sync(ALL_LANES, column);
        if (label && lane_index() == __ffs(alike) - 1)
            atomicAdd(table + (label - 1) * row_length + column, (u64)__popc(alike));
    }
};

// `values` has `stride` channels, of which the first `channels` count, on a grid of `factor` pixels a side.
KERNEL histograms(const i32* __restrict__ labels, i64 depth, i64 height, i64 width, const u8* __restrict__ values,
                  i64 stride, i64 factor, const u8* __restrict__ cells, i64 channels, i64 bins, u64* table) {
    i64 pixel = thread_index();
    Place place(pixel, depth, height, width);
    Fellows fellows(place.inside() ? labels[pixel] : 0);
    const u8* samples = values + (!fellows.label ? 0 : factor == 1 ? pixel : place.cell(factor)) * stride;
    for (u32 channel = 0; channel < channels; ++channel)
        fellows.count(table, channels * bins, channel * bins + cells[256 * channel + samples[channel]]);
}

KERNEL cooccurrences(const i32* __restrict__ labels, i64 depth, i64 height, i64 width, const u8* __restrict__ values,
                     i64 axes, const u8* __restrict__ cells, i64 channels, i64 bins, u64* table) {
    Place place(thread_index(), depth, height, width);
    Fellows fellows(place.inside() ? labels[thread_index()] : 0);
    i64 pixel = fellows.label ? thread_index() : 0;
#pragma unroll
    for (int side = 0; side < 6; ++side) {
        int axis = side / 2;
        if (axis == axes) return;
        bool exists = fellows.label && (side % 2 ? place.has_next(axis) : place.has_previous(axis));
        i64 other = pixel + (side % 2 ? place.step(axis) : -place.step(axis));
        if (!exists || !labels[other]) other = pixel;
        for (u32 channel = 0; channel < channels; ++channel) {
            const u8* cell_of = cells + 256 * channel;
            u32 first = cell_of[values[pixel * channels + channel]], second = cell_of[values[other * channels + channel]];
            fellows.count(table, channels * bins * bins, (channel * bins + first) * bins + second);
        }
    }
}

KERNEL moments(const i32* __restrict__ labels, i64 pixels, const u8* __restrict__ values, i64 channels, u64* table) {
    i64 pixel = thread_index();
    i32 label = pixel < pixels ? labels[pixel] : 0;
    Run alike(label);
    for (i64 channel = 0; channel < channels; ++channel) {
        u64 intensity = label ? values[pixel * channels + channel] : 0;
        u64 both = alike.sum(intensity * intensity << 32 | intensity);
        if (label && alike.leads) {
            u64* sums = table + 2 * ((label - 1) * channels + channel);
            atomicAdd(sums, both & 0xffffffffu);
            atomicAdd(sums + 1, both >> 32);
        }
    }
}

// `places` says where in the grid each slice, then each row, then each column lies, in steps of 1 / `blend`.
KERNEL interpolated(const i32* __restrict__ labels, i64 depth, i64 height, i64 width, const u8* __restrict__ grid,
                    i64 grid_height, i64 grid_width, i64 channels, const i64* __restrict__ places, i64 blend,
                    u64* table) {
    Place place(thread_index(), depth, height, width);
    i32 label = place.inside() ? labels[thread_index()] : 0;
    i64 firsts[3] = {depth + height, depth, 0}, steps[3] = {1, grid_width, grid_width * grid_height}, cells[8];
    u32 weights[8];
#pragma unroll
    for (int corner = 0; corner < 8; ++corner) {
        cells[corner] = 0, weights[corner] = label != 0;
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            u32 at = label ? places[firsts[axis] + place.at[axis]] : 0, far = corner >> axis & 1, past = at % (u32)blend;
            cells[corner] += (at / (u32)blend + far) * steps[axis];
            weights[corner] *= far ? past : blend - past;
        }
    }
    Run alike(label);
    for (i64 channel = 0; channel < channels; ++channel) {
        u32 sum = 0;
#pragma unroll
        for (int corner = 0; corner < 8; ++corner)
            if (weights[corner]) sum += weights[corner] * grid[cells[corner] * channels + channel];
        sum = alike.sum(sum);
        if (label && alike.leads) atomicAdd(table + (label - 1) * channels + channel, (u64)sum);
    }
}
