// Types and block-wide steps that the kernels share. NVRTC has no standard headers.
#pragma once

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void

constexpr int BLOCK = 256;
constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

// The edge map, as gpuseg/sequential/contraction.py describes it.
constexpr int WEIGHTS = 256;
constexpr u32 MISSING = 1 << 8, BETWEEN_ATOMS = 1 << 9, HOOK = 1 << 10, HOOK_FROM_SECOND = 1 << 11;

__device__ __forceinline__ i64 thread_index() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }
__device__ __forceinline__ int lane_index() { return threadIdx.x % WARP; }

// From a pixel to its neighbour in +x, +y or +z.
__device__ __forceinline__ i32 step_along(int direction, i64 width, i64 plane) {
    return direction == 0 ? 1 : direction == 1 ? (i32)width : (i32)plane;
}

// A plain conversion would flush tiny floats to zero, since CuPy compiles with -ftz=true.
template <typename T> __device__ __forceinline__ double to_double(T value) { return (double)value; }
#ifdef __CUDA_ARCH__
template <> __device__ __forceinline__ double to_double(float value) {
    double wide;
    asm("cvt.f64.f32 %0, %1;" : "=d"(wide) : "f"(value));
    return wide;
}
#endif

// Likewise on the way back.
template <typename T> __device__ __forceinline__ T from_double(double value) { return (T)value; }
#ifdef __CUDA_ARCH__
template <> __device__ __forceinline__ float from_double<float>(double value) {
    float narrow;
    asm("cvt.rn.f32.f64 %0, %1;" : "=f"(narrow) : "d"(value));
    return narrow;
}
#endif

// Neighbouring lanes with equal keys, so that one atomic can serve them all. Every lane must take part.
struct Run {
    int ahead;  // lanes of the run after this one
    bool leads;

    template <typename Key> __device__ __forceinline__ explicit Run(Key key) {
        Key before = __shfl_up_sync(ALL_LANES, key, 1);
        leads = lane_index() == 0 || before != key;
        u32 later_leaders = __ballot_sync(ALL_LANES, leads) >> lane_index() >> 1;
        ahead = later_leaders ? __ffs(later_leaders) - 1 : WARP - 1 - lane_index();
    }

    // The leader gets the whole run's result.
    template <typename T, typename Combine> __device__ __forceinline__ T reduce(T value, Combine combine) const {
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2) {
            T other = __shfl_down_sync(ALL_LANES, value, distance);
            if (distance <= ahead) value = combine(value, other);
        }
        return value;
    }

    template <typename T> __device__ __forceinline__ T sum(T value) const {
        return reduce(value, [](T a, T b) { return a + b; });
    }
};

// The sum of `value` over the block's earlier threads, and over all of them. Every thread must call it.
__device__ __forceinline__ u32 block_scan(u32 value, u32& total) {
    __shared__ u32 warp_totals[BLOCK / WARP];
    u32 inclusive = value;
#pragma unroll
    for (int distance = 1; distance < WARP; distance *= 2) {
        u32 other = __shfl_up_sync(ALL_LANES, inclusive, distance);
        if (lane_index() >= distance) inclusive += other;
    }
    if (lane_index() == WARP - 1) warp_totals[threadIdx.x / WARP] = inclusive;
    __syncthreads();
    u32 before = inclusive - value;
    total = 0;
#pragma unroll
    for (u32 warp = 0; warp < BLOCK / WARP; ++warp) {
        if (warp < threadIdx.x / WARP) before += warp_totals[warp];
        total += warp_totals[warp];
    }
    __syncthreads();  // the next call writes warp_totals again
    return before;
}

// Reserve `wanted` places at the end of a list, with one atomic for the block. Every thread must call it.
__device__ __forceinline__ u32 block_reserve(u32* length, u32 wanted) {
    __shared__ u32 start;
    u32 total, before = block_scan(wanted, total);
    if (threadIdx.x == 0) start = total ? atomicAdd(length, total) : 0;
    __syncthreads();
    return start + before;
}
