// The edges that cross from one region to another, with their weights, in any order.
#include "common.cuh"

constexpr int WEIGHT_BITS = 8, LABEL_BITS = 27;

KERNEL list_crossings(const i32* __restrict__ labels, i64 pixels, i64 height, i64 width, const u16* __restrict__ edges,
                      i64 dims, i64* __restrict__ found, u32* length) {
    i64 pixel = thread_index(), crossings[3];
    u32 count = 0;
#pragma unroll
    for (int direction = 0; direction < 3; ++direction) {
        u32 edge = pixel < pixels && direction < dims ? edges[pixel * dims + direction] : MISSING;
        crossings[direction] = 0;
        if (edge & MISSING) continue;
        i32 one = labels[pixel], other = labels[pixel + step_along(direction, width, width * height)];
        if (one == other) continue;
        crossings[direction] = ((i64)min(one, other) << LABEL_BITS | max(one, other)) << WEIGHT_BITS | edge % WEIGHTS;
        ++count;
    }
    u32 place = block_reserve(length, count);
#pragma unroll
    for (int direction = 0; direction < 3; ++direction)
        if (crossings[direction]) found[place++] = crossings[direction];
}
