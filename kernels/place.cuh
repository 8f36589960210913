// Where a pixel lies, in the picture and in a grid of cells that are `factor` pixels a side.
#pragma once
#include "common.cuh"

// Pixel numbers fit 32 bits, and a 64-bit division takes several times as long.
struct Place {
    u32 at[3];  // x, y, z
    u32 size[3];

    __device__ __forceinline__ Place(i64 pixel, i64 depth, i64 height, i64 width) {
        size[0] = width, size[1] = height, size[2] = depth;
        u32 row = (u32)pixel / size[0];
        at[0] = (u32)pixel - row * size[0], at[2] = row / size[1], at[1] = row - at[2] * size[1];
    }

    __device__ __forceinline__ bool inside() const { return at[2] < size[2]; }
    __device__ __forceinline__ bool has_previous(int axis) const { return at[axis] > 0; }
    __device__ __forceinline__ bool has_next(int axis) const { return at[axis] + 1 < size[axis]; }
    __device__ __forceinline__ i64 step(int axis) const { return step_along(axis, size[0], size[0] * size[1]); }

    // The cell of this pixel, or of the next one along `axis`.
    __device__ __forceinline__ i64 cell(u32 factor, int axis = -1) const {
        u32 cell = 0;
#pragma unroll
        for (int along = 2; along >= 0; --along)
            cell = cell * ((size[along] + factor - 1) / factor) + (at[along] + (along == axis)) / factor;
        return cell;
    }
};
