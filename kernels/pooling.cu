// The product of a sparse matrix and a dense one, which pools features over regions.
#include "common.cuh"

#ifndef REAL
#define REAL float
#endif

// A thread makes one sum, in the order of the entries. Neighbouring threads read neighbouring channels.
KERNEL weighted_sums(const i64* __restrict__ starts, const i64* __restrict__ columns,
                     const double* __restrict__ weights, const REAL* __restrict__ cells, i64 rows, i64 channels,
                     REAL* __restrict__ sums) {
    i64 row = thread_index() / channels, channel = thread_index() - row * channels;
    if (row >= rows) return;
    double total = 0;
    for (i64 entry = starts[row]; entry < starts[row + 1]; ++entry)
        total += weights[entry] * to_double(cells[columns[entry] * channels + channel]);
    sums[thread_index()] = from_double<REAL>(total);
}
