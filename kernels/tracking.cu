// Overlaps between two label frames, and the renaming of a frame's labels.
#include "common.cuh"

constexpr u64 EMPTY = ~0ull;  // no pair has this key, since ids are never negative
constexpr int LONGEST_PROBE = 64;

__device__ __forceinline__ u64 pair_at(const i32* labels, const i32* previous, i64 pixel) {
    return (u64)(u32)labels[pixel] << 32 | (previous ? (u32)previous[pixel] : 0u);
}

// `keys` is an open hash table of `slots` entries, a power of two. The count after the last says that it was too small.
__device__ __forceinline__ void add(u64* keys, u32* counts, i64 slots, u64 key, u32 amount) {
    i64 slot = (key ^ key >> 32) * 0x9E3779B97F4A7C15ull >> 29;
    for (int probe = 0; probe < LONGEST_PROBE && !counts[slots]; ++probe, ++slot) {
        u64 found = atomicCAS(&keys[slot & (slots - 1)], EMPTY, key);
        if (found == EMPTY || found == key) {
            atomicAdd(&counts[slot & (slots - 1)], amount);
            return;
        }
    }
    counts[slots] = 1;
}

// A run of one pair adds its end and subtracts its start, modulo 2^32, so only the ends of runs touch the table.
KERNEL count_overlaps(const i32* __restrict__ labels, const i32* __restrict__ previous, i64 pixels, u64* keys,
                      u32* counts, i64 slots) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    u64 key = pair_at(labels, previous, pixel);
    bool starts = pixel == 0 || pair_at(labels, previous, pixel - 1) != key;
    bool ends = pixel + 1 == pixels || pair_at(labels, previous, pixel + 1) != key;
    if (starts || ends) add(keys, counts, slots, key, (u32)((ends ? pixel + 1 : 0) - (starts ? pixel : 0)));
}

// `table` holds every label in order, and then their ids. The caller may change `frame`, so the tracker keeps `copy`.
KERNEL rename_labels(const i32* __restrict__ labels, i64 pixels, const i32* __restrict__ table, i64 count,
                     i32* __restrict__ frame, i32* __restrict__ copy) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    i32 label = labels[pixel];
    i64 low = (i64)label - table[0];  // right whenever the labels are consecutive
    if (low >= count || table[low] != label) {
        low = 0;
        for (i64 high = count - 1; low < high;) {
            i64 middle = (low + high) / 2;
            if (table[middle] < label) low = middle + 1;
            else high = middle;
        }
    }
    frame[pixel] = copy[pixel] = table[count + low];
}
