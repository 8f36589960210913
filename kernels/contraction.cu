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
constexpr float GUESS_SHARE = 0.4f, LARGE_GUESS_SHARE = 3.0f;  // see `likely`; they change the speed, never a label
constexpr u32 NO_LIMIT = 0x7f000000;  // a huge float, as bits

// A node's state. EQUAL pieces hook across weight 0 between equal pixels, where the order does not matter.
constexpr u8 CORE = 0, SURE = 1, GUESS = 2, EQUAL = 3, GONE = 4, ROLE = 7;
constexpr u8 SINGLE = 8;    // the node is one pixel, whose totals are not stored
constexpr u8 GUESSED = 16;  // the core has a guess among its early pieces, so its seal is in use

constexpr int CORES = 0, EARLY = 1, LIVE = 2, LISTS = 3;  // a round's lists

struct Seal {
    u32 radius;  // the early nodes' means lie this near the mean of them all
    u32 slack;   // every guess among them passes against any mean this near it
};

struct alignas(WORDS % 2 ? 16 : 32) Record {
    u64 core[WORDS];   // a core's totals
    u64 whole[WORDS];  // with those of its early pieces; for a piece, its totals
};

// The kernels read this from device memory, so that one captured graph serves every call.
struct Forest {
    i64 pixels, width, plane, always, adds, zero_merges, cells;
    i64 own_start, own_stop;  // the pixels between a slab's halos
    const u8* intensities;
    const bool* mask;
    u16* edges;
    i32* component;  // by pixel; -1 if masked
    i32* folded;     // the core that a GONE node is part of
    i32* target;     // the component that a core hooks onto, or itself
    KEY* first;      // a core's earliest outgoing edge, or a piece's hook
    u8* state;
    Record* records;
    Seal* seal;
    i32 *cores, *early, *even_live, *odd_live;
    i32* nodes;
    u32* node_atoms;
    u32* lengths;         // the count of atoms, then LISTS for each round
    const float* bounds;  // `cells` of b(n), then as many of the least b up to n

    // After the rounds, three arrays serve other ends.
    __device__ i32* links() const { return folded; }           // a live node's ~number; a GONE one still names its core
    __device__ i32* atom_numbers() const { return target; }    // by core
    __device__ i32* pixel_atoms() const { return component; }  // once `resolve` has passed the pixel

    __device__ i32* live(i64 round) const { return round % 2 ? odd_live : even_live; }
    __device__ u32* length(i64 round, int list) const { return lengths + 1 + LISTS * round + list; }
};

// A node's totals, which for one pixel are its intensities.
struct Totals {
    const u8* pixel;
    const u64* words;

    __device__ __forceinline__ u64 word(int index) const {
        if (words) return words[index];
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

__device__ __forceinline__ Totals of_node(const Forest& f, i64 node, u8 state = CORE) {
    return {f.intensities + node * CHANNELS, state & SINGLE ? nullptr : f.records[node].whole};
}

__device__ __forceinline__ Totals of_pixel(const Forest& f, i64 pixel) { return of_node(f, pixel, SINGLE); }

__device__ __forceinline__ float gap(const Totals& a, const Totals& b) {
    float a_share = __frcp_rn(a.size()), b_share = __frcp_rn(b.size()), largest = 0;
    for (int field = 1; field <= CHANNELS; ++field)
        largest = fmaxf(largest, fabsf(a.field(field) * a_share - b.field(field) * b_share));
    return largest;
}

// A size's cell in the table of bounds is its exponent and first eight binary places.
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

// A pixel's edges. They are all loaded before any is used, so that the loads overlap.
struct Sides {
    i32 across[2 * DIMS];  // the pixel itself past the picture's ends
    KEY time[2 * DIMS];

    __device__ __forceinline__ Sides(const Forest& f, i32 pixel) {
#pragma unroll
        for (int side = 0; side < 2 * DIMS; ++side) {
            i32 step = step_along(side / 2, f.width, f.plane);
            bool inside = side % 2 ? step < (i32)f.pixels - pixel : step <= pixel;
            across[side] = !inside ? pixel : side % 2 ? pixel + step : pixel - step;
            u32 edge = (u32)min(pixel, across[side]) * DIMS + side / 2, weight = f.edges[edge];
            time[side] = inside && weight != MISSING ? time_of(weight, edge) : NEVER;
        }
    }

    __device__ __forceinline__ KEY earliest() const {
        KEY best = NEVER;
#pragma unroll
        for (int side = 0; side < 2 * DIMS; ++side) best = min(best, time[side]);
        return best;
    }
};

// Whether the region that holds the pixel across the edge is likely to take a component in. Guesses fail where a
// detail meets a region that spread from other colours, so a ring of pixels around must be alike too. A large piece
// has a tighter bound and costs more to repair, so it is trusted less.
__device__ __forceinline__ bool likely(const Forest& f, const Totals& own, i32 across, float bound) {
    if (gap(own, of_pixel(f, across)) > GUESS_SHARE * bound) return false;
    if (own.size() < 3) return true;
    float side = sqrtf(own.size()), farthest = 0;
    i64 radius = 3 + (i32)side;
#pragma unroll
    for (int place = 0; place < 9; ++place) {
        i64 pixel = across + ((place / 3 - 1) * f.width + place % 3 - 1) * radius;
        farthest = fmaxf(farthest, gap(own, of_pixel(f, min(max(pixel, 0ll), f.pixels - 1))));
    }
    return farthest * side <= LARGE_GUESS_SHARE * bound;
}

// How a component hooks across its earliest edge, or CORE if it stays. If the edge is the earliest for the component
// across too (`mutual`), `other` has that one's totals, so the real test can run.
__device__ __forceinline__ u8 choose_hook(const Forest& f, KEY time, i32 across, const Totals& own, const Totals& other,
                                          bool mutual, bool higher) {
    if (first_end(edge_of(time)) < f.own_start || second_end(f, edge_of(time)) >= f.own_stop) return CORE;
    u32 size = own.size();
    if (mutual && (size == other.size() ? !higher : size > other.size())) return CORE;
    if (f.zero_merges && time >> ID_BITS == 0) return EQUAL;
    if (size <= f.always) return SURE;
    if (CHANNELS == 0 || size > LARGEST_PIECE) return CORE;
    float bound = f.bounds[cell(size)], share = __frcp_rn(size), farthest = 0;
    if (mutual) return gap(own, other) < safe_gap(f, bound, f.bounds[cell(other.size())]) ? SURE : CORE;
    for (int field = 1; field <= CHANNELS; ++field) farthest = fmaxf(farthest, fabsf(own.field(field) * share - 127.5f));
    if (farthest + 127.5f < safe_gap(f, bound, 0)) return SURE;
    return likely(f, own, across, bound) ? GUESS : CORE;
}

__device__ __forceinline__ bool sealed(const Forest& f, i32 core) {
    return CHANNELS == 0 || !(f.state[core] & GUESSED) || f.seal[core].radius < f.seal[core].slack;
}

// Visit a list with the whole block in step; places past its end give -1. A null list holds every pixel.
template <typename Visit> __device__ __forceinline__ void for_each(const i32* list, u32 length, Visit visit) {
    for (u32 start = blockIdx.x * BLOCK; start < length; start += gridDim.x * BLOCK) {
        u32 place = start + threadIdx.x;
        visit(place >= length ? -1 : list ? list[place] : (i32)place, place);
    }
}

// The first hooks, when every component is one pixel.
KERNEL seed(const Forest* forest) {
    const Forest f = *forest;
    for_each(nullptr, f.pixels, [&](i32 pixel, u32) {
        if (pixel < 0) return;
        KEY time = Sides(f, pixel).earliest();
        u8 role = f.mask && !f.mask[pixel] ? GONE : CORE;
        i32 across = pixel;
        if (time != NEVER) {
            across = first_end(edge_of(time)) == pixel ? second_end(f, edge_of(time)) : first_end(edge_of(time));
            bool mutual = Sides(f, across).earliest() == time;
            role = choose_hook(f, time, across, of_pixel(f, pixel), of_pixel(f, across), mutual, pixel > across);
        }
        f.target[pixel] = role == CORE ? pixel : across;
        f.first[pixel] = role == CORE ? NEVER : time;
        f.state[pixel] = role == CORE ? CORE : role | SINGLE;
        if (role != CORE) return;
        Record& record = f.records[pixel];
        if (WORDS <= 2) {  // as one store, which spares the memory a read
            Record fresh;
            for (int word = 0; word < WORDS; ++word) fresh.core[word] = fresh.whole[word] = of_pixel(f, pixel).word(word);
            record = fresh;
            return;
        }
        for (int word = 0; word < WORDS; ++word) record.core[word] = record.whole[word] = of_pixel(f, pixel).word(word);
    });
}

// Threads shorten one another's paths as they go. Any value that one reads is an ancestor, so the races are harmless.
__device__ __forceinline__ i32 find_root(volatile i32* target, i32 start) {
    i32 node = start;
    for (int steps = 0;; ++steps) {
        i32 parent = target[node], grandparent = parent == node ? node : target[parent];
        if (grandparent == parent) {
            if (steps > 2) target[start] = parent;
            return parent;
        }
        if (steps) target[node] = grandparent;  // most paths are short, and not worth a write
        node = grandparent;
    }
}

KERNEL jump_pixels(const Forest* forest) {
    const Forest f = *forest;
    for_each(nullptr, f.pixels, [&](i32 pixel, u32) {
        if (pixel >= 0) f.component[pixel] = f.mask && !f.mask[pixel] ? -1 : find_root(f.target, pixel);
    });
}

KERNEL jump(const Forest* forest, i64 round) {
    const Forest f = *forest;
    for_each(f.cores, *f.length(round, CORES), [&](i32 core, u32) {
        if (core < 0) return;
        u8 state = f.state[core];
        if (state & GUESSED) f.state[core] = state & ROLE;
        if ((state & ROLE) == CORE) f.first[core] = NEVER;
        else f.component[core] = find_root(f.target, core);
    });
}

// A pixel names its last core, and that names the present one. Either serves a neighbour that reads it meanwhile.
KERNEL earliest(const Forest* forest, i64 round) {
    const Forest f = *forest;
    for_each(nullptr, f.pixels, [&](i32 pixel, u32) {
        if (pixel < 0) return;
        Sides sides(f, pixel);
        i32 last = f.component[pixel], theirs[2 * DIMS];
#pragma unroll
        for (int side = 0; side < 2 * DIMS; ++side) theirs[side] = f.component[sides.across[side]];
        if (last < 0) return;
        i32 core = round ? f.component[last] : last;
#pragma unroll
        for (int side = 0; side < 2 * DIMS; ++side)
            if (round && theirs[side] >= 0) theirs[side] = f.component[theirs[side]];
#pragma unroll
        for (int side = 0; side < 2 * DIMS; ++side)
            if (theirs[side] == core) sides.time[side] = NEVER;
        if (core != last) f.component[pixel] = core;
        KEY time = sides.earliest();
        // Later components are large, and most of their pixels would queue for an atomic that changes nothing.
        if (time != NEVER && (round < 2 || time < f.first[core])) atomicMin(f.first + core, time);
    });
}

// Deal the live nodes into cores, early pieces, and late pieces, which simply stay live.
KERNEL gather(const Forest* forest, i64 round) {
    const Forest f = *forest;
    __shared__ u32 starts[LISTS];
    for_each(round ? f.live(round - 1) : nullptr, round ? *f.length(round - 1, LIVE) : f.pixels, [&](i32 node, u32) {
        u8 state = node < 0 ? GONE : f.state[node], role = state & ROLE;
        i32 core = f.component[max(node, 0)];
        KEY time = f.first[max(node, 0)];
        bool piece = role != CORE && role != GONE, joins = piece && (role == EQUAL || time < f.first[core]);

        Run run(joins ? 2u * core + (role == EQUAL) : ~0u);
        if (__any_sync(ALL_LANES, joins))
            for (int word = 0; word < WORDS; ++word) {
                u64 sum = run.sum(joins ? of_node(f, node, state).word(word) : 0);
                if (joins && run.leads) atomicAdd(f.records[core].whole + word, sum);
                if (joins && run.leads && role == EQUAL) atomicAdd(f.records[core].core + word, sum);
            }
        if (joins && role == GUESS) {  // every such piece stores the same values
            f.state[core] = CORE | GUESSED;
            f.seal[core] = {0, NO_LIMIT};
        }
        if (role == EQUAL) f.folded[node] = core;

        int list = role == CORE ? CORES : !piece || role == EQUAL ? -1 : joins ? EARLY : LIVE;
        u32 total, before = block_scan(list < 0 ? 0 : 1u << 10 * list, total);  // three counts in one word
        if (threadIdx.x < LISTS) starts[threadIdx.x] = atomicAdd(f.length(round, threadIdx.x), total >> 10 * threadIdx.x & 1023);
        __syncthreads();
        if (list < 0) return;
        i32* destination = list == CORES ? f.cores : list == EARLY ? f.early : f.live(round);
        destination[starts[list] + (before >> 10 * list & 1023)] = node;
    });
}

// When a guess joins, the region's mean is an average of some of the early nodes, so it lies within their radius.
// Floats that are not negative sort as their bits do.
KERNEL spread(const Forest* forest, i64 round) {
    const Forest f = *forest;
    for_each(f.early, *f.length(round, EARLY), [&](i32 node, u32) {
        if (node < 0) return;
        i32 core = f.component[node];
        if (!(f.state[core] & GUESSED)) return;
        Seal* seal = f.seal + core;
        u8 state = f.state[node];
        Totals own = of_node(f, node, state), whole = of_node(f, core);
        float distance = gap(own, whole);
        u32 radius = __float_as_uint(fmaxf(distance, gap({nullptr, f.records[core].core}, whole)));
        if (radius > seal->radius) atomicMax(&seal->radius, radius);
        if ((state & ROLE) != GUESS) return;
        float margin = safe_gap(f, f.bounds[cell(own.size())], f.bounds[f.cells + cell(whole.size())]) - distance;
        u32 slack = margin > 0 ? __float_as_uint(margin) : 0;
        if (slack < seal->slack) atomicMin(&seal->slack, slack);
    });
}

// Other threads read only a sealed core's `whole`, and only the GUESSED bit of its state; neither changes here.
KERNEL __launch_bounds__(BLOCK, 6) collapse(const Forest* forest, i64 round, i64 may_hook) {
    const Forest f = *forest;
    i32* live = f.live(round);
    for_each(f.early, *f.length(round, EARLY), [&](i32 node, u32) {
        i32 core = node < 0 ? -1 : f.component[node];
        bool stays = node >= 0 && !sealed(f, core);
        if (node >= 0 && !stays) f.folded[node] = core;
        if (CHANNELS == 0 || !__syncthreads_or(stays)) return;
        u32 place = block_reserve(f.length(round, LIVE), stays);
        if (stays) live[place] = node;
    });
    for_each(f.cores, *f.length(round, CORES), [&](i32 core, u32) {
        u32 place = block_reserve(f.length(round, LIVE), core >= 0);
        if (core < 0) return;
        live[place] = core;
        Record& record = f.records[core];
        if (!sealed(f, core)) {
            for (int word = 0; word < WORDS; ++word) record.whole[word] = record.core[word];
            return;
        }
        KEY time = f.first[core];
        u8 role = CORE;
        if (may_hook && time != NEVER) {
            i32 near = first_end(edge_of(time)), far = second_end(f, edge_of(time));
            i32 near_core = f.component[near], far_core = f.component[far];
            i32 across = near_core == core ? far : near, other = near_core == core ? far_core : near_core;
            bool mutual = f.first[other] == time && sealed(f, other);
            role = choose_hook(f, time, across, of_node(f, core), of_node(f, other), mutual, core > other);
            if (role != CORE) f.target[core] = other;
        }
        if (role != CORE) f.state[core] |= role;
        else
            for (int word = 0; word < WORDS; ++word) record.core[word] = record.whole[word];
    });
}

// The rounds are over. Number the nodes by their place in the last live list, and the atoms.
KERNEL number(const Forest* forest, i64 round) {
    const Forest f = *forest;
    for_each(f.live(round), *f.length(round, LIVE), [&](i32 node, u32 place) {
        bool core = node >= 0 && (f.state[node] & ROLE) == CORE;
        u32 atom = block_reserve(f.lengths, core);
        if (node >= 0) f.links()[node] = ~(i32)place;
        if (core) {
            f.atom_numbers()[node] = atom;
            f.cores[atom] = node;
        }
    });
}

// Give each pixel its node, and its atom in place of its component.
KERNEL resolve(const Forest* forest) {
    const Forest f = *forest;
    for_each(nullptr, f.pixels, [&](i32 pixel, u32) {
        if (pixel < 0) return;
        i32 core = f.component[pixel], link = core < 0 ? 0 : f.links()[pixel];
        if (core >= 0) {
            i32 atom = f.pixel_atoms()[pixel] = f.atom_numbers()[core];
            if (link < 0) f.node_atoms[~link] = atom;
            while (link >= 0) link = f.links()[link];
        }
        f.nodes[pixel] = ~link;
    });
}

KERNEL mark_hooks(const Forest* forest, i64 round) {
    const Forest f = *forest;
    for_each(f.live(round), *f.length(round, LIVE), [&](i32 node, u32 place) {
        if (node < 0 || (f.state[node] & ROLE) == CORE) return;
        u32 edge = edge_of(f.first[node]);
        f.edges[edge] |= f.nodes[first_end(edge)] == place ? HOOK : HOOK | HOOK_FROM_SECOND;
    });
}

// The host's view of the pieces, whose hooks are `ids`, and of the cores.
KERNEL describe(const Forest* forest, i64 round, const u32* ids, u32* piece_atoms, u16* piece_totals, i64 pieces,
                SUM* core_totals, i64 atoms) {
    const Forest f = *forest;
    i64 index = thread_index();
    if (index < atoms)
        for (int field = 0; field <= CHANNELS; ++field)
            core_totals[index * (CHANNELS + 1) + field] = of_node(f, f.cores[index]).field(field);
    if (index >= pieces) return;
    bool second = f.edges[ids[index]] & HOOK_FROM_SECOND;
    i32 place = f.nodes[second ? second_end(f, ids[index]) : first_end(ids[index])], node = f.live(round)[place];
    piece_atoms[index] = f.node_atoms[place] | (second ? SECOND_END : 0);
    Totals own = of_node(f, node, f.state[node]);
    for (int field = 0; field <= CHANNELS; ++field) piece_totals[index * (CHANNELS + 1) + field] = own.field(field);
}
