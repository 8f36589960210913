// Merge Ward's graph by rounds, as tests/hierarchy/ward_reference.py defines, and find the regions of a cut.
//
// A round is five kernels:
//   choose    lets regions join their cheapest neighbours
//   absorb    adds their sums to those neighbours', and lists the regions that are left
//   describe  derives those regions' traits
//   combine   gives the borders their regions' new numbers, and sums them in a hash table
//   relist    empties the table into the list, and offers each border to its regions as their cheapest
// The lists' lengths stay on the device, so the host launches for the last lengths that it knows.
#include "ward.cuh"

constexpr double ROUGHNESS_UNIT = 1 << 12, EASE_UNIT = 1 << 16;
constexpr int COST_SHIFT = 17, TOLERANCE = 32;
constexpr float GREATEST_COST = 1e30f;
constexpr u64 NO_BORDER = ~0ull, SPREAD = 0x2545F4914F6CDD1Dull;
constexpr int REGIONS = 0, BORDERS = 1;  // of `lengths`

struct Cost {
    double distance, roughness, least_edge, least_roughness, least_difference, chroma, dark, pitch[3];

    __device__ __forceinline__ bool is_volume() const { return pitch[0] > 0 && pitch[1] > 0 && pitch[2] > 0; }
};

// The arithmetic is that of gpuseg/backends/cpu/ward_costs.py, operation for operation.
struct Traits {
    float size, side, roughness, per_contrast, salt, centre[3], looks[1 + CHANNELS];
};

__device__ __forceinline__ double contrast_of(const i64* sums, const double* contrasts, i64 pictures) {
    return contrasts[pictures > 1 ? sums[PLACE] / sums[SIZE] : 0];
}

__device__ __forceinline__ double cube_root(double value) {
    double root = 1;
    for (int step = 0; step < 5; ++step) root = sqrt(sqrt(value * root));
    return root;
}

__device__ __forceinline__ void derive_traits(const i64* sums, double contrast, const Cost& cost, Traits& traits) {
    double size = sums[SIZE], per_pixel = 1 / size, per_contrast = 1 / contrast;
    double roughness = sums[ROUGHNESS] / ROUGHNESS_UNIT;
    traits.size = size;
    traits.side = cost.is_volume() ? cube_root(size) : sqrt(size);
    traits.roughness = roughness + cost.least_roughness * size;
    traits.per_contrast = per_contrast;

    const i64 place[3] = {cost.pitch[0] > 0 ? sums[PLACE] : 0, sums[PLACE + 1], sums[PLACE + 2]};
    u64 mixed = 0;
    for (int axis = 0; axis < 3; ++axis) {
        mixed = (mixed + place[axis]) * SPREAD;
        traits.centre[axis] = place[axis] * per_pixel * cost.pitch[axis];
    }
    traits.salt = (u32)((mixed ^ mixed >> 29) * SPREAD >> 48);

    traits.looks[0] = cost.roughness * sqrt(roughness * per_pixel);
#if CHANNELS == 3
    if (cost.chroma) {
        double red = sums[INTENSITIES] * per_pixel, green = sums[INTENSITIES + 1] * per_pixel;
        double blue = sums[INTENSITIES + 2] * per_pixel, luma = 0.299 * red + 0.587 * green + 0.114 * blue;
        double per_light = cost.chroma * per_contrast / (luma + cost.dark);
        traits.looks[1] = 23 * sqrt(luma + 5) * per_contrast;
        traits.looks[2] = 0.564 * (blue - luma) * per_light;
        traits.looks[3] = 0.713 * (red - luma) * per_light;
        return;
    }
#endif
    double scale = per_pixel * per_contrast / sqrt(sqrt((double)CHANNELS));
    for (int channel = 0; channel < CHANNELS; ++channel) traits.looks[1 + channel] = sums[INTENSITIES + channel] * scale;
}

template <int COUNT> __device__ __forceinline__ float distance(const float (&one)[COUNT], const float (&other)[COUNT]) {
    float squares = 0;
    for (int column = 0; column < COUNT; ++column) squares += (one[column] - other[column]) * (one[column] - other[column]);
    return sqrtf(squares);
}

// The step of a border's cost, and below that 16 bits of a hash of its two regions.
__device__ __forceinline__ u64 rank_of(const Traits& one, const Traits& other, Border border, const Cost& cost) {
    float sides = one.side + other.side;
    float difference = (distance(one.looks, other.looks) + (float)cost.least_difference) * sides;
    difference += (float)cost.distance * distance(one.centre, other.centre);

    float per_length = 1.0f / (float)border.length();
    float strength = (float)border.weight() * per_length * one.per_contrast + (float)cost.least_edge;
    float side = fminf(one.side, other.side), looseness = sqrtf((cost.is_volume() ? side * side : side) * per_length);
    float balance = one.size * other.size / ((one.roughness + other.roughness) * sides);

    float total = fminf(balance * difference * strength * looseness, GREATEST_COST);
    return __float_as_uint(total) >> COST_SHIFT << 16 | ((u32)(one.salt + other.salt) & 0xffff);
}

// `cheapest` holds, by region, the least of its borders' rank · 2³² + the neighbour.
__device__ __forceinline__ void offer_border(Border border, const Traits* traits, const Cost& cost, u64* cheapest) {
    u64 rank = rank_of(traits[border.lower()], traits[border.higher()], border, cost) << 32;
    atomicMin(cheapest + border.lower(), rank | border.higher());
    atomicMin(cheapest + border.higher(), rank | border.lower());
}

// A slot whose pair is 0 is free, and there are more slots than borders.
KERNEL combine(const Border* __restrict__ borders, const u32* __restrict__ lengths, const i32* __restrict__ parents,
               Border* table, i64 slots) {
    if (thread_index() >= lengths[BORDERS]) return;
    Border border = borders[thread_index()];
    u32 one = parents[border.lower()], other = parents[border.higher()];
    if (one == other) return;
    u64 pair = pair_of(one, other), mixed = pair * SPREAD;
    for (i64 slot = ((mixed ^ mixed >> 29) * SPREAD >> 32) * slots >> 32;; slot = slot + 1 == slots ? 0 : slot + 1) {
        u64 held = atomicCAS(&table[slot].pair, 0ull, pair);
        if (held && held != pair) continue;
        atomicAdd(&table[slot].totals, border.totals);
        return;
    }
}

// Before the first round there are no `traits` yet.
KERNEL relist(Border* __restrict__ table, i64 slots, Border* __restrict__ borders, u32* lengths,
              const Traits* __restrict__ traits, const Cost* __restrict__ cost, u64* cheapest) {
    Border border = thread_index() < slots ? table[thread_index()] : Border{0, 0};
    u32 place = block_reserve(lengths + BORDERS, border.pair != 0);
    if (!border.pair) return;
    table[thread_index()] = {0, 0};
    borders[place] = border;
    if (traits) offer_border(border, traits, *cost, cheapest);
}

// `outlines` holds, by basin, the length and the ease of its borders.
KERNEL add_outlines(const Border* __restrict__ borders, const u32* __restrict__ lengths, const i64* __restrict__ sums,
                    const double* __restrict__ contrasts, i64 pictures, u64* outlines) {
    if (thread_index() >= lengths[BORDERS]) return;
    Border border = borders[thread_index()];
    double length = border.length(), contrast = contrast_of(sums + (i64)border.lower() * SUMS, contrasts, pictures);
    u64 ease = length * length / (border.weight() / contrast + 0.1 * length) * EASE_UNIT;
    const i64 ends[2] = {border.lower(), border.higher()};
    for (i64 basin : ends) {
        atomicAdd(outlines + 2 * basin, (u64)border.length());
        atomicAdd(outlines + 2 * basin + 1, ease);
    }
}

// With `outlines`, the regions are basins, which get their roughness first.
KERNEL describe(const i32* __restrict__ regions, const u32* __restrict__ lengths, i64* __restrict__ sums,
                const i64* __restrict__ outlines, const double* __restrict__ contrasts, i64 pictures,
                const Cost* __restrict__ cost, Traits* __restrict__ traits, u64* __restrict__ cheapest) {
    if (thread_index() >= lengths[REGIONS]) return;
    i64 region = regions[thread_index()], *own = sums + region * SUMS;
    if (outlines) {
        i64 length = outlines[2 * region], ease = max(outlines[2 * region + 1], 1ll);
        own[ROUGHNESS] = (double)own[SIZE] * length / ease * (EASE_UNIT * ROUGHNESS_UNIT);
    }
    derive_traits(own, contrast_of(own, contrasts, pictures), *cost, traits[region]);
    cheapest[region] = NO_BORDER;
}

KERNEL offer(const Border* __restrict__ borders, const u32* __restrict__ lengths, const Traits* __restrict__ traits,
             const Cost* __restrict__ cost, u64* cheapest) {
    if (thread_index() < lengths[BORDERS]) offer_border(borders[thread_index()], traits, *cost, cheapest);
}

// Whether a region that has a border wants to join its cheapest neighbour.
__device__ __forceinline__ bool wants(u32 region, const Traits* traits, const u64* cheapest) {
    u32 neighbour = (u32)cheapest[region];
    float size = traits[region].size, its_size = traits[neighbour].size;
    bool is_smaller = size < its_size || (size == its_size && region > neighbour);
    return is_smaller && cheapest[region] >> 48 <= (cheapest[neighbour] >> 48) + TOLERANCE;
}

// A target stays, so no thread writes the height that another reads.
KERNEL choose(const i32* __restrict__ regions, const u32* __restrict__ lengths, const Traits* __restrict__ traits,
              const u64* __restrict__ cheapest, i32* __restrict__ parents, i32* heights) {
    if (thread_index() >= lengths[REGIONS]) return;
    u32 region = regions[thread_index()], target = (u32)cheapest[region];
    if (cheapest[region] == NO_BORDER || !wants(region, traits, cheapest) || wants(target, traits, cheapest)) return;
    parents[region] = target;
    heights[region] = max((i32)(cheapest[region] >> 48 << COST_SHIFT), max(heights[region], heights[target]) + 1);
}

KERNEL absorb(const i32* __restrict__ regions, const u32* __restrict__ lengths, const i32* __restrict__ parents, u64* sums,
              i32* heights, i32* __restrict__ staying, u32* new_lengths) {
    i64 region = thread_index() < lengths[REGIONS] ? regions[thread_index()] : 0, target = parents[region];
    u32 place = block_reserve(new_lengths + REGIONS, region && target == region);
    if (!region) return;
    if (target == region) {
        staying[place] = region;
        return;
    }
    atomicMax(heights + target, heights[region]);
    for (int column = 0; column < SUMS; ++column) atomicAdd(sums + target * SUMS + column, sums[region * SUMS + column]);
}

KERNEL find_owners(const i32* __restrict__ parents, i64 rows, const i32* __restrict__ numbers, i32* __restrict__ owners) {
    i64 region = thread_index();
    if (region >= rows) return;
    while (region && !numbers[region]) region = parents[region];
    owners[thread_index()] = numbers[region];
}

// A top's sums include those of the tops that joined it later, which are taken out again.
KERNEL separate(const u64* __restrict__ sums, const i32* __restrict__ parents, const i64* __restrict__ tops, i64 count,
                const i32* __restrict__ owners, u64* result) {
    i64 place = thread_index() / SUMS, column = thread_index() % SUMS;
    if (place >= count) return;
    i64 top = tops[place];
    u64 sum = sums[top * SUMS + column];
    atomicAdd(result + (i64)owners[top] * SUMS + column, sum);
    if (parents[top] != top) atomicAdd(result + (i64)owners[parents[top]] * SUMS + column, 0 - sum);
}
