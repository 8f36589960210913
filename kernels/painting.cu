// Tables and a tree's contour map, pixel by pixel.
#include "place.cuh"

// `entries` may be `labels` itself.
KERNEL look_up(const i32* labels, i64 pixels, const i32* __restrict__ table, i32* entries) {
    if (thread_index() < pixels) entries[thread_index()] = table[labels[thread_index()]];
}

// Basin b joins parents[b] at levels[b], in a forest of logarithmic depth.
KERNEL contours(const i32* __restrict__ basins, i64 depth, i64 height, i64 width, const i32* __restrict__ parents,
                const double* __restrict__ levels, double* __restrict__ painted) {
    i64 pixel = thread_index();
    Place place(pixel, depth, height, width);
    if (!place.inside()) return;
    double highest = 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        i32 one = basins[pixel], other = place.has_next(axis) ? basins[pixel + place.step(axis)] : 0;
        while (one != other && one && other) {
            i32& earlier = levels[other] < levels[one] ? other : one;
            highest = max(highest, levels[earlier]);
            earlier = parents[earlier];
        }
    }
    painted[pixel] = highest;
}
