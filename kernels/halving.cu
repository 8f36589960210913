// A picture at half its resolution, and labels brought back from there, as gpuseg/backends/cpu/halving.py defines.
#include "place.cuh"

__device__ __forceinline__ i64 clamped(i64 coordinate, i64 length) {
    return coordinate < 0 ? 0 : coordinate < length ? coordinate : length - 1;
}

// One thread for each sample of the result.
KERNEL halve(const u8* __restrict__ values, i64 depth, i64 height, i64 width, i64 channels, i64 stride_z, i64 stride_y,
             i64 stride_x, u8* __restrict__ halved, i64 planes, i64 rows, i64 columns) {
    i64 sample = thread_index(), channel = sample % channels;
    Place cell(sample / channels, planes, rows, columns);
    if (!cell.inside()) return;
    u32 sum = 0, total = 0;
    for (int dz = 1 - stride_z; dz < stride_z; ++dz)
        for (int dy = 1 - stride_y; dy < stride_y; ++dy)
            for (int dx = 1 - stride_x; dx < stride_x; ++dx) {
                i64 z = clamped(cell.at[2] * stride_z + dz, depth), y = clamped(cell.at[1] * stride_y + dy, height);
                i64 x = clamped(cell.at[0] * stride_x + dx, width);
                u32 weight = 1 << ((dz == 0) + (dy == 0) + (dx == 0));
                sum += weight * values[((z * height + y) * width + x) * channels + channel];
                total += weight;
            }
    halved[sample] = (sum + total / 2) / total;
}

// Each pixel follows its lightest edges to an anchor, one step for each axis on which it lies between two.
KERNEL enlarge(const i32* __restrict__ labels, i64 rows, i64 columns, const u16* __restrict__ edges, i64 dims,
               i64 stride_z, i64 stride_y, i64 stride_x, i32* __restrict__ enlarged, i64 depth, i64 height, i64 width) {
    i64 pixel = thread_index();
    Place start(pixel, depth, height, width);
    if (!start.inside()) return;
    u32 odd_axes = (start.at[0] & (stride_x - 1)) | (start.at[1] & (stride_y - 1)) << 1 | (start.at[2] & (stride_z - 1)) << 2;
    while (odd_axes) {
        u32 lightest = MISSING, along = 0;
        i64 move = 0;
#pragma unroll
        for (int axis = 2; axis >= 0; --axis) {
            if (!(odd_axes >> axis & 1)) continue;
            u32 back = edges[(pixel - start.step(axis)) * dims + axis], forth = edges[pixel * dims + axis];
            if (back < lightest) lightest = back, along = axis, move = -start.step(axis);
            if (forth < lightest) lightest = forth, along = axis, move = start.step(axis);
        }
        pixel += move;
        odd_axes &= ~(1u << along);
    }
    Place anchor(pixel, depth, height, width);
    i64 z = anchor.at[2] >> (stride_z - 1), y = anchor.at[1] >> (stride_y - 1), x = anchor.at[0] >> (stride_x - 1);
    enlarged[thread_index()] = labels[(z * rows + y) * columns + x];
}
