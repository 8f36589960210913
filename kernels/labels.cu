// From nodes to labels.
#include "common.cuh"

// `moves` holds a node, then its new atom.
KERNEL reassign(u32* node_atoms, const u32* moves, i64 count) {
    i64 move = thread_index();
    if (move < count) node_atoms[moves[2 * move]] = moves[2 * move + 1];
}

// Only a pixel whose left and upper neighbours lie in other nodes can be its region's first.
KERNEL first_pixels(const i32* __restrict__ nodes, const u32* __restrict__ node_atoms, const u32* __restrict__ regions,
                    u32* firsts, i64 pixels, i64 width) {
    i64 pixel = thread_index();
    if (pixel >= pixels) return;
    i32 node = nodes[pixel];
    if (node < 0 || (pixel >= 1 && nodes[pixel - 1] == node) || (pixel >= width && nodes[pixel - width] == node)) return;
    u32 region = regions[node_atoms[node]];
    if (pixel < firsts[region]) atomicMin(firsts + region, (u32)pixel);
}

// Each pixel's node is replaced by its label.
KERNEL paint(i32* nodes, const u32* __restrict__ node_atoms, const i32* __restrict__ atom_labels, i64 pixels) {
    i64 pixel = thread_index();
    if (pixel < pixels) nodes[pixel] = nodes[pixel] < 0 ? 0 : atom_labels[node_atoms[nodes[pixel]]];
}
