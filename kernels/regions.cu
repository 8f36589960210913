// Sums over labelled regions, and pictures of them.
#include "common.cuh"

#ifndef SAMPLE
#define SAMPLE u8
#define TOTAL i64
#endif

constexpr int AREA = 0, COORDINATE_SUMS = 1, LEAST = 4, GREATEST = 7, COLUMNS = 10;  // as in gpuseg/tallies.py

__device__ __forceinline__ void add_to(i64* total, i64 value) { atomicAdd((u64*)total, (u64)value); }
__device__ __forceinline__ void add_to(double* total, double value) { atomicAdd(total, value); }

// A thread walks down `run` rows of one column, and adds to the tables only where the label changes. Its last
// stretch is pooled across the warp, which keeps a picture of one region from queueing on one row.
struct Column {
    i64 x, z, top, bottom, start;

    __device__ __forceinline__ Column(i64 depth, i64 height, i64 width, i64 run) {
        i64 runs = (height + run - 1) / run, index = thread_index();
        x = index % width, z = index / width / runs, top = index / width % runs * run;
        bottom = z < depth ? min(top + run, height) : top;
        start = z * height * width + x;
    }
};

struct Extent {
    i64 area, sums[3], least[3], greatest[3];

    __device__ __forceinline__ void store(i64* row) const {
        add_to(row + AREA, area);
#pragma unroll
        for (int axis = 0; axis < 3; ++axis) {
            if (sums[axis]) add_to(row + COORDINATE_SUMS + axis, sums[axis]);
            if (least[axis] < row[LEAST + axis]) atomicMin(row + LEAST + axis, least[axis]);
            if (greatest[axis] > row[GREATEST + axis]) atomicMax(row + GREATEST + axis, greatest[axis]);
        }
    }
};

KERNEL measure(const i32* __restrict__ labels, i64* geometry, i64 depth, i64 height, i64 width, i64 run) {
    Column column(depth, height, width, run);
    auto stretch = [&](i64 from, i64 to) {
        i64 area = to - from, x = column.x, z = column.z;
        return Extent{area, {z * area, (from + to - 1) * area / 2, x * area}, {z, from, x}, {z, to - 1, x}};
    };
    i32 label = -1;
    i64 since = column.top;
    for (i64 y = column.top; y < column.bottom; ++y) {
        i32 here = labels[column.start + y * width];
        if (here == label) continue;
        if (label >= 0) stretch(since, y).store(geometry + (i64)label * COLUMNS);
        label = here, since = y;
    }
    Run alike(label);
    Extent last = stretch(since, column.bottom);
    last.area = alike.sum(last.area);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        last.sums[axis] = alike.sum(last.sums[axis]);
        last.least[axis] = alike.reduce(last.least[axis], [](i64 a, i64 b) { return min(a, b); });
        last.greatest[axis] = alike.reduce(last.greatest[axis], [](i64 a, i64 b) { return max(a, b); });
    }
    if (label >= 0 && alike.leads) last.store(geometry + (i64)label * COLUMNS);
}

// One channel for each blockIdx.y.
KERNEL add_up(const i32* __restrict__ labels, const SAMPLE* __restrict__ values, TOTAL* sums, i64 depth, i64 height,
              i64 width, i64 run) {
    Column column(depth, height, width, run);
    i32 label = -1;
    TOTAL sum = 0;
    for (i64 y = column.top; y < column.bottom; ++y) {
        i64 pixel = column.start + y * width;
        if (labels[pixel] != label) {
            if (label >= 0) add_to(sums + (i64)label * gridDim.y + blockIdx.y, sum);
            label = labels[pixel], sum = 0;
        }
        sum += (TOTAL)to_double(values[pixel * gridDim.y + blockIdx.y]);
    }
    Run alike(label);
    sum = alike.sum(sum);
    if (label >= 0 && alike.leads) add_to(sums + (i64)label * gridDim.y + blockIdx.y, sum);
}

// A thread takes one channel of one run. It adds in order, so floats round as they do on the CPU.
KERNEL sum_runs(const SAMPLE* __restrict__ values, const i64* __restrict__ starts, double* __restrict__ moments,
                i64 runs, i64 channels) {
    i64 run = thread_index() / channels, channel = thread_index() % channels;
    if (run >= runs) return;
    auto sample = [&](i64 pixel) { return (TOTAL)to_double(values[pixel * channels + channel]); };
    TOTAL pivot = sample(starts[run]), differences = 0, squares = 0, minimum = pivot, maximum = pivot;
    for (i64 pixel = starts[run] + 1, stop = starts[run + 1]; pixel < stop; ++pixel) {
        TOTAL value = sample(pixel), difference = value - pivot;
        if (value < minimum) minimum = value;
        if (value > maximum) maximum = value;
        differences += difference, squares += difference * difference;
    }
    double* row = moments + run * 5 * channels + channel;  // as in gpuseg/data/runs.py
    row[0] = pivot, row[channels] = differences, row[2 * channels] = squares;
    row[3 * channels] = minimum, row[4 * channels] = maximum;
}

// `colours` has a row for each label, or for each pixel.
KERNEL colour(const i32* __restrict__ labels, const u8* __restrict__ colours, u8* __restrict__ picture, i64 depth,
              i64 height, i64 width, i64 by_label, i64 borders) {
    i64 pixel = thread_index();
    if (pixel >= depth * height * width) return;
    u32 line = (u32)pixel / (u32)width;
    i32 label = labels[pixel];
    bool white = borders && ((pixel - line * width + 1 < width && labels[pixel + 1] != label) ||
                             (line % (u32)height + 1 < height && labels[pixel + width] != label));
    for (int channel = 0; channel < 3; ++channel)
        picture[3 * pixel + channel] = !label ? 0 : white ? 255 : colours[3 * (by_label ? label : pixel) + channel];
}
