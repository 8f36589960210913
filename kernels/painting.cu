// Tables, runs, a tree's contour map, and the markers in its basins, pixel by pixel.
#include "place.cuh"

#ifndef MARKER
#define MARKER u32
#endif

// `entries` may be `labels` itself.
KERNEL look_up(const i32* labels, i64 pixels, const i32* __restrict__ table, i32* entries) {
    if (thread_index() < pixels) entries[thread_index()] = table[labels[thread_index()]];
}

// Run r holds label[r] from pixel start[r] on.
KERNEL from_runs(const i32* __restrict__ start, const i32* __restrict__ label, i64 runs, i32* __restrict__ labels,
                 i64 pixels) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    i64 run = 0, end = runs;
    while (end - run > 1) {
        i64 middle = (run + end) / 2;
        if (start[middle] <= pixel) run = middle;
        else end = middle;
    }
    labels[pixel] = label[run];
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

// The least and the greatest marker in each basin. 0 is no marker.
KERNEL marker_range(const i32* __restrict__ basins, const MARKER* __restrict__ markers, i64 pixels, u64* least,
                    u64* greatest) {
    i64 pixel = thread_index();
    u64 marker = pixel < pixels ? markers[pixel] : 0;
    if (!marker) return;
    i32 basin = basins[pixel];
    if (pixel && markers[pixel - 1] == marker && basins[pixel - 1] == basin) return;  // a run's first pixel serves it
    if (marker < least[basin]) atomicMin(least + basin, marker);
    if (marker > greatest[basin]) atomicMax(greatest + basin, marker);
}
