// Ward's basins, and their graph, as gpuseg/backends/cpu/ward_basins.py and ward_graph.py define them.
#include "place.cuh"
#include "ward.cuh"

// The least of the four differences across an edge, if they all have one sign.
__device__ __forceinline__ int slope(const u8* here, const u8* there, i64 across) {
    int a = *here - here[-across], b = here[across] - *here, c = *there - there[-across], d = there[across] - *there;
    return max(max(min(min(a, b), min(c, d)), -max(max(a, b), max(c, d))), 0);
}

KERNEL sweep_weights(const u8* __restrict__ values, i64 depth, i64 height, i64 width, const u16* __restrict__ edges,
                     i64 dims, i64 cell_z, i64 cell_y, i64 cell_x, i64 first_z, i64 first_y, i64 first_x,
                     i64 slopes, u16* __restrict__ weights) {
    i64 pixel = thread_index();
    Place place(pixel, depth, height, width);
    if (!place.inside()) return;
    const u32 cells[3] = {(u32)cell_x, (u32)cell_y, (u32)cell_z}, origin[3] = {(u32)first_x, (u32)first_y, (u32)first_z};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        if (axis == dims) break;
        int weight = MISSING;
        if (edges[pixel * dims + axis] != MISSING) {
            int greatest = 0;
            for (int channel = 0; channel < CHANNELS; ++channel) {
                const u8 *here = values + pixel * CHANNELS + channel, *there = here + place.step(axis) * CHANNELS;
                int square = (*there - *here) * (*there - *here);
#pragma unroll
                for (int across = 0; across < 3; ++across) {
                    bool counts = slopes && across < dims && across != axis;
                    if (!counts || !place.has_previous(across) || !place.has_next(across)) continue;
                    int part = slope(here, there, place.step(across) * CHANNELS);
                    square += part * part;
                }
                greatest = max(greatest, square);
            }
            bool between_cells = (origin[axis] + place.at[axis] + 1) % cells[axis] == 0;
            weight = min((int)(sqrtf((float)greatest) + 0.5f) + between_cells, WEIGHTS - 1);
        }
        weights[pixel * dims + axis] = weight;
    }
}

// Only a pixel whose left and upper neighbours have other labels can be its region's first.
KERNEL first_pixels(const i32* __restrict__ labels, i64 pixels, i64 width, u32* firsts) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    i32 label = labels[pixel];
    if ((pixel >= 1 && labels[pixel - 1] == label) || (pixel >= width && labels[pixel - width] == label)) return;
    if (label && pixel < firsts[label - 1]) atomicMin(firsts + label - 1, (u32)pixel);
}

KERNEL add_up(const i32* __restrict__ labels, i64 depth, i64 height, i64 width, const u8* __restrict__ values, u64* sums) {
    i64 pixel = thread_index();
    Place place(pixel, depth, height, width);
    i32 label = place.inside() ? labels[pixel] : 0;
    Run alike(label);
    auto add = [&](int column, u64 amount) {
        amount = alike.sum(amount);
        if (label && alike.leads && amount) atomicAdd(sums + (i64)label * SUMS + column, amount);
    };
    add(SIZE, 1);
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) add(PLACE + 2 - axis, place.at[axis]);
    for (int channel = 0; channel < CHANNELS; ++channel) add(INTENSITIES + channel, label ? values[pixel * CHANNELS + channel] : 0);
}

// One row for each edge between two basins, or for a run of them. With no `rows` it counts them, and fills `totals`.
KERNEL list_borders(const i32* __restrict__ labels, i64 depth, i64 height, i64 width, const u16* __restrict__ edges,
                    i64 dims, i64 z_face, i64 y_face, i64 x_face, Border* __restrict__ rows, u32* count, u64* totals) {
    i64 pixel = thread_index();
    Place place(pixel, depth, height, width);
    Border found[3];
    u64 own_totals = 0;
    u32 listed = 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        found[axis] = {0, 0};
        if (axis >= dims) continue;
        u32 weight = place.inside() ? edges[pixel * dims + axis] : MISSING;
        if (weight != MISSING && labels[pixel] != labels[pixel + place.step(axis)])
            found[axis] = {pair_of(labels[pixel], labels[pixel + place.step(axis)]), (u64)weight << LENGTH_BITS | 1};
        found[axis].totals *= axis == 0 ? x_face : axis == 1 ? y_face : z_face;
        own_totals += found[axis].totals;
        Run alike(found[axis].pair);
        found[axis].totals = alike.sum(found[axis].totals);
        if (!alike.leads) found[axis].pair = 0;
        listed += found[axis].pair != 0;
    }
    u32 row = block_reserve(count, listed);
    if (rows) {
#pragma unroll
        for (int axis = 0; axis < 3; ++axis)
            if (found[axis].pair) rows[row++] = found[axis];
        return;
    }
    u32 picture = dims == 2 ? place.at[2] : 0;
    Run alike(picture);
    Border all = {0, alike.sum(own_totals)};
    if (!alike.leads || !all.totals) return;
    atomicAdd(totals + 2 * picture, (u64)all.length());
    atomicAdd(totals + 2 * picture + 1, (u64)all.weight());
}
