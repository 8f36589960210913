// Which regions touch, and sums along their borders. Also the regions of a label image that came from elsewhere.
// Both use open hash tables of `slots` entries, a power of two, in which 0 is free. If one proves too small, the
// kernel sets `overflowed`, and the host tries a larger one.
#include "place.cuh"

#ifndef NAME
#define NAME u32
#endif

constexpr int LONGEST_PROBE = 128;
constexpr int COLUMNS = 4;  // the two labels, the length, and the sums of the fine and the coarse strength

__device__ __forceinline__ u32 spread(u64 key) {
    key *= 0x2545F4914F6CDD1Dull;
    return (key ^ key >> 29) * 0x2545F4914F6CDD1Dull >> 32;
}

// Offer the key's slots in turn, until `take` accepts one.
template <typename Take> __device__ __forceinline__ void probe(u64 key, i64 slots, volatile u32* overflowed, Take take) {
    i64 slot = spread(key);
    for (int tries = 0; tries < LONGEST_PROBE; ++tries, ++slot) {
        if (take(slot & (slots - 1))) return;
        if (tries % 8 == 7 && *overflowed) return;
    }
    *overflowed = 1;
}

KERNEL sum_borders(const i32* __restrict__ labels, i64 depth, i64 height, i64 width, const u8* __restrict__ cues,
                   i64 factor, i64 z_face, i64 y_face, i64 x_face, u64* table, i64 slots, u32* overflowed) {
    i64 pixel = thread_index();
    Place place(pixel, depth, height, width);
    i32 label = place.inside() ? labels[pixel] : 0;
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
        i32 other = label && place.has_next(axis) ? labels[pixel + place.step(axis)] : 0;
        u64 key = other && other != label ? (u64)min(label, other) << 32 | max(label, other) : 0, sums = 0;
        if (!__any_sync(ALL_LANES, key != 0)) continue;
        if (key) {
            const u8 *near = cues + 3 * place.cell(factor), *far = cues + 3 * place.cell(factor, axis);
            sums = 1 | (u64)(near[0] + far[0]) << 16 | (u64)(near[2] + far[2]) << 32;
        }
        Run alike(key);
        sums = alike.sum(sums);
        if (!key || !alike.leads) continue;
        u64 face = axis == 0 ? x_face : axis == 1 ? y_face : z_face;
        probe(key, slots, overflowed, [&](i64 slot) {
            u64* row = table + slot * COLUMNS;
            u64 held = *row ? *row : atomicCAS(row, 0ull, key);  // a key never changes, so only 0 can be out of date
            if (held && held != key) return false;
            for (int column = 1; column < COLUMNS; ++column, sums >>= 16)
                atomicAdd(row + column, face * (sums & 0xffff));
            return true;
        });
    }
}

KERNEL list_borders(const u64* __restrict__ table, i64 slots, u64* __restrict__ rows, u32* length) {
    i64 slot = thread_index();
    bool used = slot < slots && table[slot * COLUMNS];
    i64 row = block_reserve(length, used);
    for (int column = 0; used && column < COLUMNS; ++column) rows[row * COLUMNS + column] = table[slot * COLUMNS + column];
}

// An entry is one more than the first pixel with some name. Any value may be a name, so none could mark a free slot.
KERNEL find_firsts(const NAME* __restrict__ names, const bool* __restrict__ mask, i64 pixels, i64 width, u32* firsts,
                   i64 slots, u32* overflowed) {
    i64 pixel = thread_index();
    if (pixel >= pixels || (mask && !mask[pixel])) return;
    NAME name = names[pixel];
    auto seen_at = [&](i64 earlier) { return earlier >= 0 && names[earlier] == name && (!mask || mask[earlier]); };
    if (seen_at(pixel - 1) || seen_at(pixel - width) || seen_at(pixel - width - 1)) return;
    probe(name, slots, overflowed, [&](i64 slot) {
        u32 held = firsts[slot] ? firsts[slot] : atomicCAS(firsts + slot, 0u, (u32)pixel + 1);
        if (held && names[held - 1] != name) return false;
        if (held > pixel + 1) atomicMin(firsts + slot, (u32)pixel + 1);
        return true;
    });
}

KERNEL rename_regions(const NAME* __restrict__ names, const bool* __restrict__ mask, i64 pixels,
                      const u32* __restrict__ firsts, const i32* __restrict__ ranks, i64 slots, i32* __restrict__ labels) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    i32 label = 0;
    for (i64 slot = spread(names[pixel]); !label && (!mask || mask[pixel]); ++slot)
        if (names[firsts[slot & (slots - 1)] - 1] == names[pixel]) label = ranks[slot & (slots - 1)];
    labels[pixel] = label;
}
