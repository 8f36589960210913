// Boruvka rounds that remember when each hook happens. docs/design.md explains why they are exact.
//
// A node is named by one of its pixels, and a component by its core. A round is five kernels:
//   earliest  finds each component's earliest outgoing edge
//   gather    totals the pieces that join before that edge
//   spread    bounds the means that those pieces can make, to check the guesses among them
//   collapse  folds them into the core if the guesses hold, and hooks the component across the edge
//   jump      finds the new components
#include "common.cuh"

#ifndef CHANNELS
#define CHANNELS 3  // 0 merges by size alone, which makes basins
#define DIMS 2
#define KEY u32  // an edge's time: its weight, then its id
#define SUM u32
#endif

constexpr int ID_BITS = sizeof(KEY) == 4 ? 24 : 32;
constexpr KEY NEVER = ~(KEY)0;
constexpr int FIELDS_PER_WORD = 8 / sizeof(SUM);  // totals are added as 64-bit words; no field ever carries
constexpr int WORDS = (CHANNELS + FIELDS_PER_WORD) / FIELDS_PER_WORD;
constexpr u32 LARGEST_PIECE = 256;
constexpr u32 SECOND_END = 1u << 31;
constexpr int CELLS_PER_OCTAVE = 256;
constexpr u32 UNCHECKED = 0x7f800000, NO_LIMIT = 0x7f000000;  // infinity and a huge float, as bits

#ifndef BOLDNESS
#define BOLDNESS 0.4f  // guess that a component merges if the pixel across lies within this share of its bound
#endif

// A node's state. EQUAL pieces hook across weight 0 between equal pixels, where the order does not matter.
constexpr u8 CORE = 0, SURE = 1, GUESS = 2, EQUAL = 3, GONE = 4, ROLE = 7;
constexpr u8 SINGLE = 8;  // the node is one pixel, whose totals are not stored

struct Seal {
    u32 radius;  // the early nodes' means lie this near the mean of them all
    u32 slack;   // every guess among them passes against any mean this near it
};

struct Forest {
    i64 pixels, width, plane, always, adds, zero_merges, cells;
    const u8* levels;
    const bool* mask;
    const float* bounds;  // `cells` of b(n), then as many of the least b up to n
    u16* edges;
    i32* component;  // by pixel; -1 if masked
    i32* folded;     // the core that a GONE node is part of
    i32* target;     // the component that a core hooks onto, or itself
    KEY* first;      // a core's earliest outgoing edge, or a piece's hook
    u8* state;
    u64* own;    // a node's totals
    u64* early;  // the totals of a core's early pieces
    Seal* seal;
};

// A node's totals, wherever they are kept, and if `more` is given those too.
struct Totals {
    const u8* pixel;
    const u64 *words, *more;

    __device__ __forceinline__ u64 word(int index) const {
        if (words) return words[index] + (more ? more[index] : 0);
        u64 packed = 0;
#pragma unroll
        for (int part = 0; part < FIELDS_PER_WORD; ++part) {
            int field = index * FIELDS_PER_WORD + part;
            packed |= (u64)(field == 0 ? 1 : field <= CHANNELS ? pixel[field - 1] : 0) << 32 * part;
        }
        return packed;
    }
    __device__ __forceinline__ SUM field(int index) const {
        return (SUM)(word(index / FIELDS_PER_WORD) >> 32 * (index % FIELDS_PER_WORD));
    }
    __device__ __forceinline__ u32 size() const { return (u32)field(0); }
};

__device__ __forceinline__ Totals of_pixel(const Forest& f, i64 pixel) { return {f.levels + pixel * CHANNELS, nullptr, nullptr}; }

__device__ __forceinline__ Totals of_node(const Forest& f, i64 node, u8 state) {
    return {f.levels + node * CHANNELS, state & SINGLE ? nullptr : f.own + node * WORDS, nullptr};
}

// A component as it stands just before its earliest outgoing edge.
__device__ __forceinline__ Totals of_component(const Forest& f, i64 core) {
    return {nullptr, f.own + core * WORDS, f.early + core * WORDS};
}

__device__ __forceinline__ float gap(const Totals& a, const Totals& b) {
    float a_share = 1.0f / a.size(), b_share = 1.0f / b.size(), largest = 0;
    for (int field = 1; field <= CHANNELS; ++field)
        largest = fmaxf(largest, fabsf(a.field(field) * a_share - b.field(field) * b_share));
    return largest;
}

__device__ __forceinline__ int cell(u32 size) { return (__float_as_uint((float)size) >> 15) - 127 * CELLS_PER_OCTAVE; }

// A gap below this is sure to pass, whatever the table's coarseness and float32's rounding.
__device__ __forceinline__ float safe_gap(const Forest& f, float a, float b) {
    return (f.adds ? a + b : sqrtf(a * a + b * b)) * 0.99f - 0.01f;
}

__device__ __forceinline__ KEY time_of(u32 weight, u32 edge) { return (KEY)weight << ID_BITS | edge; }
__device__ __forceinline__ u32 edge_of(KEY time) { return (u32)(time & (((u64)1 << ID_BITS) - 1)); }

__device__ __forceinline__ i32 first_end(u32 edge) { return edge / DIMS; }
__device__ __forceinline__ i32 second_end(const Forest& f, u32 edge) {
    return edge / DIMS + step_along(edge % DIMS, f.width, f.plane);
}

// The earliest of a pixel's edges whose other end `leaves` says is outside.
template <typename Leaves> __device__ __forceinline__ KEY earliest_edge(const Forest& f, i32 pixel, Leaves leaves) {
    KEY best = NEVER;
#pragma unroll
    for (int side = 0; side < 2 * DIMS; ++side) {
        i32 step = step_along(side / 2, f.width, f.plane);
        i64 other = (i64)pixel + (side % 2 ? step : -step);
        if (other < 0 || other >= f.pixels || !leaves((i32)other)) continue;
        u32 edge = (u32)(side % 2 ? pixel : other) * DIMS + side / 2, weight = f.edges[edge];
        if (weight != MISSING) best = min(best, time_of(weight, edge));
    }
    return best;
}

// How a component hooks across its earliest edge, or CORE if it stays. `other` is the component across if the edge
// is the earliest for both (`mutual`), so that the real test can run, and else the pixel across.
__device__ __forceinline__ u8 choose_hook(const Forest& f, KEY time, const Totals& own, const Totals& other, bool mutual,
                                          bool higher) {
    u32 size = own.size();
    if (mutual && (size == other.size() ? !higher : size > other.size())) return CORE;
    if (f.zero_merges && time >> ID_BITS == 0) return EQUAL;
    if (size <= f.always) return SURE;
    if (CHANNELS == 0 || size > LARGEST_PIECE) return CORE;
    float bound = f.bounds[cell(size)], distance = gap(own, other);
    if (mutual) return distance < safe_gap(f, bound, f.bounds[cell(other.size())]) ? SURE : CORE;
    float farthest = 0;
    for (int field = 1; field <= CHANNELS; ++field) farthest = fmaxf(farthest, fabsf((float)own.field(field) / size - 127.5f));
    if (farthest + 127.5f < safe_gap(f, bound, 0)) return SURE;
    return distance <= BOLDNESS * bound ? GUESS : CORE;
}

__device__ __forceinline__ void reset_core(const Forest& f, i64 core) {
    f.first[core] = NEVER;
    if (CHANNELS) f.seal[core] = {0, UNCHECKED};
    for (int word = 0; word < WORDS; ++word) f.early[core * WORDS + word] = 0;
}

__device__ __forceinline__ bool sealed(const Forest& f, i32 core) {
    return CHANNELS == 0 || f.seal[core].radius < f.seal[core].slack;
}

// Visit a list with the whole block in step; places past its end give -1. A null list holds every pixel.
template <typename Visit> __device__ __forceinline__ void for_each(const Forest& f, const i32* list, const u32* length, Visit visit) {
    i64 count = list ? *length : f.pixels;
    for (i64 start = (i64)blockIdx.x * BLOCK; start < count; start += (i64)gridDim.x * BLOCK) {
        i64 place = start + threadIdx.x;
        visit(place >= count ? -1 : list ? list[place] : (i32)place, place);
    }
}

// The first round, in which every component is one pixel.
KERNEL seed(Forest f) {
    i64 index = thread_index();
    if (index >= f.pixels) return;
    i32 pixel = index;
    if (f.mask && !f.mask[pixel]) {
        f.component[pixel] = -1;
        f.state[pixel] = GONE;
        return;
    }
    auto anywhere = [](i32) { return true; };
    KEY time = earliest_edge(f, pixel, anywhere);
    u8 role = CORE;
    i32 across = pixel;
    if (time != NEVER) {
        across = first_end(edge_of(time)) == pixel ? second_end(f, edge_of(time)) : first_end(edge_of(time));
        bool mutual = earliest_edge(f, across, anywhere) == time;
        role = choose_hook(f, time, of_pixel(f, pixel), of_pixel(f, across), mutual, pixel > across);
    }
    f.component[pixel] = pixel;
    f.target[pixel] = role == CORE ? pixel : across;
    f.state[pixel] = role == CORE ? CORE : role | SINGLE;
    if (role != CORE) {
        f.first[pixel] = time;
        return;
    }
    for (int word = 0; word < WORDS; ++word) f.own[index * WORDS + word] = of_pixel(f, pixel).word(word);
    reset_core(f, pixel);
}

// Threads shorten one another's paths as they go. Any value that one reads is an ancestor, so the races are harmless.
__device__ __forceinline__ i32 find_root(volatile i32* target, i32 node) {
    for (i32 parent = target[node]; parent != node; parent = target[node]) {
        i32 grandparent = target[parent];
        if (grandparent == parent) return parent;
        target[node] = grandparent;
        node = grandparent;
    }
    return node;
}

KERNEL jump(Forest f, const i32* cores, const u32* length) {
    for_each(f, cores, length, [&](i32 core, i64) {
        if (core < 0 || (f.mask && !f.mask[core])) return;
        i32 root = find_root(f.target, core);
        if (root != core) f.component[core] = root;
        if (!cores) return;  // after `seed`, there is nothing to fold
        if (sealed(f, core))
            for (i64 word = (i64)core * WORDS; word < (i64)(core + 1ll) * WORDS; ++word) f.own[word] += f.early[word];
        if (root == core) reset_core(f, core);
    });
}

// A pixel names its last core, and that names the present one. Either serves a neighbour that reads it meanwhile.
KERNEL earliest(Forest f) {
    i64 pixel = thread_index();
    if (pixel >= f.pixels) return;
    i32 last = f.component[pixel];
    if (last < 0) return;
    i32 core = f.component[last];
    if (core != last) f.component[pixel] = core;
    KEY time = earliest_edge(f, pixel, [&](i32 other) {
        i32 theirs = f.component[other];
        return theirs >= 0 && theirs != last && theirs != core && f.component[theirs] != core;
    });
    if (time != NEVER && time < f.first[core]) atomicMin(f.first + core, time);
}

// Deal the live nodes into cores, early pieces, and late pieces, which simply stay live.
KERNEL gather(Forest f, const i32* live, const u32* live_length, i32* cores, i32* early, i32* next, u32* lengths) {
    __shared__ u32 starts[3];
    for_each(f, live, live_length, [&](i32 node, i64) {
        u8 state = node < 0 ? GONE : f.state[node], role = state & ROLE;
        bool piece = role != CORE && role != GONE;
        i32 core = piece ? f.component[node] : -1;
        bool joins = piece && (role == EQUAL || f.first[node] < f.first[core]);

        Run run(joins ? 2u * core + (role == EQUAL) : ~0u);
        if (__any_sync(ALL_LANES, joins))
            for (int word = 0; word < WORDS; ++word) {
                u64 sum = run.sum(joins ? of_node(f, node, state).word(word) : 0);
                if (joins && run.leads) atomicAdd((role == EQUAL ? f.own : f.early) + (i64)core * WORDS + word, sum);
            }
        if (joins && role == GUESS) f.seal[core].slack = NO_LIMIT;
        if (role == EQUAL) {
            f.folded[node] = core;
            f.state[node] = GONE;
        }

        int list = role == CORE ? 0 : !piece || role == EQUAL ? -1 : joins ? 1 : 2;
        u32 total, before = block_scan(list < 0 ? 0 : 1u << 10 * list, total);  // three counts in one word
        if (threadIdx.x < 3) starts[threadIdx.x] = atomicAdd(lengths + threadIdx.x, total >> 10 * threadIdx.x & 1023);
        __syncthreads();
        if (list < 0) return;
        i32* destination = list == 0 ? cores : list == 1 ? early : next;
        destination[starts[list] + (before >> 10 * list & 1023)] = node;
    });
}

// When a guess joins, the region's mean is an average of some of the early nodes, so it lies within their radius.
// Floats that are not negative sort as their bits do.
KERNEL spread(Forest f, const i32* early, const u32* length) {
    for_each(f, early, length, [&](i32 node, i64) {
        if (node < 0) return;
        i32 core = f.component[node];
        Seal* seal = f.seal + core;
        if (seal->slack == UNCHECKED) return;
        u8 state = f.state[node];
        Totals own = of_node(f, node, state), whole = of_component(f, core);
        float distance = gap(own, whole);
        u32 radius = __float_as_uint(fmaxf(distance, gap(of_node(f, core, CORE), whole)));
        if (radius > seal->radius) atomicMax(&seal->radius, radius);
        if ((state & ROLE) != GUESS) return;
        float room = safe_gap(f, f.bounds[cell(own.size())], f.bounds[f.cells + cell(whole.size())]) - distance;
        u32 slack = room > 0 ? __float_as_uint(room) : 0;
        if (slack < seal->slack) atomicMin(&seal->slack, slack);
    });
}

// `lengths` are those of the cores, the early pieces and the next live list.
KERNEL collapse(Forest f, const i32* cores, const i32* early, i32* next, u32* lengths, i64 may_hook) {
    for_each(f, early, lengths + 1, [&](i32 node, i64) {
        bool stays = node >= 0 && !sealed(f, f.component[node]);
        if (node >= 0 && !stays) {
            f.folded[node] = f.component[node];
            f.state[node] = GONE;
        }
        if (CHANNELS == 0) return;
        u32 place = block_reserve(lengths + 2, stays);
        if (stays) next[place] = node;
    });
    for_each(f, cores, lengths, [&](i32 core, i64) {
        u32 place = block_reserve(lengths + 2, core >= 0);
        if (core < 0) return;
        next[place] = core;
        KEY time = f.first[core];
        if (!may_hook || time == NEVER) return;
        if (!sealed(f, core)) return;
        i32 across = first_end(edge_of(time));
        if (f.component[across] == core) across = second_end(f, edge_of(time));
        i32 other = f.component[across];
        bool mutual = f.first[other] == time && sealed(f, other);
        u8 role = mutual ? choose_hook(f, time, of_component(f, core), of_component(f, other), true, core > other)
                         : choose_hook(f, time, of_component(f, core), of_pixel(f, across), false, false);
        if (role == CORE) return;
        f.state[core] = role;
        f.target[core] = other;
    });
}

// The rounds are over. Number the nodes by their place in `live`, in `folded`, and the atoms in `target`.
KERNEL number(Forest f, const i32* live, const u32* length, i32* atom_cores, u32* atoms) {
    for_each(f, live, length, [&](i32 node, i64 place) {
        bool core = node >= 0 && f.state[node] == CORE;
        u32 atom = block_reserve(atoms, core);
        if (node >= 0) f.folded[node] = ~(i32)place;
        if (core) {
            f.target[node] = atom;
            atom_cores[atom] = node;
        }
    });
}

__device__ __forceinline__ i32 live_node(const Forest& f, i32 node, i32& place) {
    while ((place = f.folded[node]) >= 0) node = place;
    place = ~place;
    return node;
}

// Give each pixel its node, and its atom in place of its component. Mark the hooks.
KERNEL resolve(Forest f, i32* nodes, u32* node_atoms) {
    i64 pixel = thread_index();
    if (pixel >= f.pixels) return;
    i32 core = f.component[pixel], place = -1;
    if (core >= 0) {
        i32 node = live_node(f, pixel, place), atom = f.target[core];
        f.component[pixel] = atom;
        if (node == pixel) node_atoms[place] = atom;
        if (CHANNELS && node == pixel && node != core) {
            u32 edge = edge_of(f.first[node]);
            i32 ignored;
            f.edges[edge] |= live_node(f, first_end(edge), ignored) == node ? HOOK : HOOK | HOOK_FROM_SECOND;
        }
    }
    nodes[pixel] = place;
}

KERNEL describe_pieces(Forest f, const i32* live, const i32* nodes, const u32* ids, u32* atoms, u16* totals, i64 count) {
    i64 piece = thread_index();
    if (piece >= count) return;
    bool second = f.edges[ids[piece]] & HOOK_FROM_SECOND;
    i32 pixel = second ? second_end(f, ids[piece]) : first_end(ids[piece]), node = live[nodes[pixel]];
    atoms[piece] = f.component[pixel] | (second ? SECOND_END : 0);
    Totals own = of_node(f, node, f.state[node]);
    for (int field = 0; field <= CHANNELS; ++field) totals[piece * (CHANNELS + 1) + field] = own.field(field);
}

KERNEL describe_cores(Forest f, const i32* atom_cores, SUM* totals, i64 count) {
    i64 atom = thread_index();
    if (atom >= count) return;
    Totals own = of_node(f, atom_cores[atom], CORE);
    for (int field = 0; field <= CHANNELS; ++field) totals[atom * (CHANNELS + 1) + field] = own.field(field);
}
