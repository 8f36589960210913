// A radix sort of the marked edges by (weight, id). The edge map already lies in order of id, so one stable pass
// over the weights is all it takes. Each warp counts, and later places, one span of the map.
#include "common.cuh"

#ifndef DIMS
#define DIMS 2
#endif

constexpr int BINS = 2 * WEIGHTS;  // the edges between atoms, then the hooks
constexpr int WARPS = BLOCK / WARP;
constexpr int AHEAD = 4;  // loads in flight for each lane

__device__ __forceinline__ int bin_of(u32 edge) {
    return edge & BETWEEN_ATOMS ? edge % WEIGHTS : edge & HOOK ? WEIGHTS + edge % WEIGHTS : -1;
}

__device__ __forceinline__ i64 second_end(u32 edge, i64 width, i64 plane) {
    return (i64)(edge / DIMS) + step_along(edge % DIMS, width, plane);
}

// Mark the edges whose ends have different owners. If `wanted` is given, mark only those that touch a wanted owner,
// and forget the hooks. `counts` has a row for each bin and a column for each span.
KERNEL count_marked(u16* __restrict__ edges, const i32* __restrict__ owners, const bool* __restrict__ wanted,
                    u32* __restrict__ counts, i64 length, i64 span, i64 spans, i64 width, i64 plane) {
    __shared__ u32 tallies[WARPS][BINS];
    u32* tally = tallies[threadIdx.x / WARP];
    i64 warp = thread_index() / WARP;
    if (warp >= spans) return;
    for (int bin = lane_index(); bin < BINS; bin += WARP) tally[bin] = 0;
    __syncwarp();
    i64 stop = min((warp + 1) * span, length);
    for (i64 first = warp * span + lane_index(); first < stop; first += AHEAD * WARP) {
        u32 marks[AHEAD];
        i32 near[AHEAD], far[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            i64 id = min(first + k * WARP, stop - 1);
            marks[k] = first + k * WARP < stop ? edges[id] : MISSING;
            near[k] = owners[(u32)id / DIMS];
            far[k] = owners[min(second_end(id, width, plane), length / DIMS - 1)];
        }
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            if (marks[k] & MISSING) continue;
            u32 edge = wanted ? marks[k] % WEIGHTS : marks[k];
            if (near[k] != far[k] && (!wanted || wanted[near[k]] || wanted[far[k]])) edge |= BETWEEN_ATOMS;
            if (edge != marks[k]) edges[first + k * WARP] = edge;
            if (bin_of(edge) >= 0) atomicAdd(tally + bin_of(edge), 1u);
        }
    }
    __syncwarp();
    for (int bin = lane_index(); bin < BINS; bin += WARP) counts[bin * spans + warp] = tally[bin];
}

// One block for each bin turns its row into running totals. The rows' own totals go after the last row.
KERNEL scan_bins(u32* counts, i64 spans) {
    u32* row = counts + blockIdx.x * spans;
    u32 carried = 0;
    for (i64 start = 0; start < spans; start += BLOCK) {
        i64 at = start + threadIdx.x;
        u32 total, before = block_scan(at < spans ? row[at] : 0, total);
        if (at < spans) row[at] = carried + before;
        carried += total;
    }
    if (threadIdx.x == 0) counts[BINS * spans + blockIdx.x] = carried;
}

// Each bin's start in the one list of ids.
KERNEL scan_totals(const u32* counts, u32* starts, i64 spans) {
    u32 carried = 0;
    for (int bin = threadIdx.x; bin < BINS; bin += BLOCK) {
        u32 total;
        starts[bin] = carried + block_scan(counts[BINS * spans + bin], total);
        carried += total;
    }
    if (threadIdx.x == 0) starts[BINS] = carried;
}

KERNEL place_marked(const u16* __restrict__ edges, const u32* __restrict__ counts, const u32* __restrict__ starts,
                    u32* __restrict__ ids, i64 length, i64 span, i64 spans) {
    __shared__ u32 cursors[WARPS][BINS];
    u32* cursor = cursors[threadIdx.x / WARP];
    i64 warp = thread_index() / WARP;
    if (warp >= spans) return;
    for (int bin = lane_index(); bin < BINS; bin += WARP) cursor[bin] = starts[bin] + counts[bin * spans + warp];
    __syncwarp();
    i64 stop = min((warp + 1) * span, length);
    for (i64 first = warp * span; first < stop; first += AHEAD * WARP) {
        int bins[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            i64 id = first + k * WARP + lane_index();
            bins[k] = id < stop ? bin_of(edges[id]) : -1;
        }
#pragma unroll
        for (int k = 0; k < AHEAD; ++k) {
            u32 peers = __match_any_sync(ALL_LANES, bins[k]);
            u32 rank = __popc(peers & ((1u << lane_index()) - 1));
            if (bins[k] >= 0) ids[cursor[bins[k]] + rank] = first + k * WARP + lane_index();
            __syncwarp();
            if (bins[k] >= 0 && rank == 0) cursor[bins[k]] += __popc(peers);
            __syncwarp();
        }
    }
}

KERNEL describe_edges(const u32* ids, const i32* owners, u32* pairs, i64 count, i64 width, i64 plane) {
    i64 edge = thread_index();
    if (edge >= count) return;
    pairs[2 * edge] = owners[ids[edge] / DIMS];
    pairs[2 * edge + 1] = owners[second_end(ids[edge], width, plane)];
}
