// The tables of the Ward criterion, as gpuseg/data/ward.py describes them.
#pragma once
#include "common.cuh"

#ifndef CHANNELS
#define CHANNELS 3
#endif

constexpr int SIZE = 0, ROUGHNESS = 1, PLACE = 2, INTENSITIES = 5, SUMS = INTENSITIES + CHANNELS;
constexpr int LENGTH_BITS = 28;

struct alignas(16) Border {
    u64 pair, totals;

    __device__ __forceinline__ u32 lower() const { return pair >> 32; }
    __device__ __forceinline__ u32 higher() const { return (u32)pair; }
    __device__ __forceinline__ i64 length() const { return totals & ((1 << LENGTH_BITS) - 1); }
    __device__ __forceinline__ i64 weight() const { return totals >> LENGTH_BITS; }
};

__device__ __forceinline__ u64 pair_of(u32 one, u32 other) { return (u64)min(one, other) << 32 | max(one, other); }
