// Makes a CUDA kernel ordinary C++. Threads are fibers of engine.cpp, and barriers and warp exchanges are yields.
#pragma once

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <type_traits>
#include <utility>

#include "engine.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(n) __attribute__((aligned(n)))
#define __shared__ static thread_local  // the engine fills this module's thread-local block with garbage

#define threadIdx (emulated.thread)
#define blockIdx (emulated.block)
#define blockDim (emulated.block_size)
#define gridDim (emulated.grid_size)
constexpr int warpSize = 32;

#define VECTORS(name, T)                                                \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                  \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };            \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }          \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(uchar, unsigned char)
VECTORS(ushort, unsigned short)
VECTORS(int, int)
VECTORS(uint, unsigned)
VECTORS(float, float)

template <typename To, typename From> inline To same_bits(From value) {
    To result{};
    __builtin_memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

inline unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
inline float __uint_as_float(unsigned value) { return same_bits<float>(value); }
inline long long __double_as_longlong(double value) { return same_bits<long long>(value); }
inline double __longlong_as_double(long long value) { return same_bits<double>(value); }
inline float __frcp_rn(float value) { return 1 / value; }
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int __popcll(unsigned long long value) { return __builtin_popcountll(value); }
inline int __ffs(int value) { return __builtin_ffs(value); }
inline int __clz(int value) { return value ? __builtin_clz(value) : 32; }
inline int __clzll(long long value) { return value ? __builtin_clzll(value) : 64; }
inline unsigned __vsadu4(unsigned a, unsigned b) {
    unsigned total = 0;
    for (int shift = 0; shift < 32; shift += 8) total += abs((int)(a >> shift & 255) - (int)(b >> shift & 255));
    return total;
}
template <typename T> inline T __ldg(const T* address) { return *address; }
template <typename A, typename B> inline auto min(A a, B b) { return a < b ? a + B() : b + A(); }
template <typename A, typename B> inline auto max(A a, B b) { return a < b ? b + A() : a + B(); }

template <typename T, typename Update> inline T atomically(T* address, Update update) {
    let_others_run();
    T old = *address;
    *address = update(old);
    return old;
}

#define ATOMIC(name, result)                                                        \
    template <typename T> inline T name(T* address, std::common_type_t<T> value) {  \
        return atomically(address, [&](T old) { return (T)(result); });             \
    }
ATOMIC(atomicAdd, old + value)
ATOMIC(atomicSub, old - value)
ATOMIC(atomicMin, min(old, value))
ATOMIC(atomicMax, max(old, value))
ATOMIC(atomicOr, old | value)
ATOMIC(atomicAnd, old& value)
ATOMIC(atomicExch, value)
template <typename T> inline T atomicCAS(T* address, std::common_type_t<T> expected, std::common_type_t<T> value) {
    return atomically(address, [&](T old) { return old == expected ? value : old; });
}

inline void __threadfence() {}
inline void __syncthreads() { block_barrier(0); }
inline int __syncthreads_count(int vote) { return block_barrier(vote != 0); }
inline int __syncthreads_or(int vote) { return block_barrier(vote != 0) != 0; }
inline void __syncwarp(unsigned mask = ~0u) { exchange(mask, 0, BALLOT, 0); }
inline unsigned __ballot_sync(unsigned mask, int vote) { return exchange(mask, vote != 0, BALLOT, 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <typename T> inline unsigned __match_any_sync(unsigned mask, T value) {
    return exchange(mask, same_bits<unsigned long long>(value), MATCH, 0);
}

#define SHUFFLE(name, source)                                                                        \
    template <typename T> inline auto name(unsigned mask, T value, int by) {                         \
        int lane = emulated.lane, from = source;                                                     \
        auto bits = same_bits<unsigned long long>(+value);                                           \
        return same_bits<decltype(+value)>(exchange(mask, bits, READ, from < 0 || from > 31 ? lane : from)); \
    }
SHUFFLE(__shfl_sync, by & 31)
SHUFFLE(__shfl_up_sync, lane - by)
SHUFFLE(__shfl_down_sync, lane + by)
SHUFFLE(__shfl_xor_sync, lane ^ by)

// What the launcher checks arguments against: a kind, a size, and for a pointer the size of what it points to.
template <typename T> constexpr Parameter parameter_of() {
    if constexpr (std::is_pointer_v<T>) {
        using Target = std::remove_pointer_t<T>;
        if constexpr (std::is_arithmetic_v<Target>) return {'p', 8, sizeof(Target)};
        return {'p', 8, 0};
    }
    return {std::is_floating_point_v<T> ? 'f' : std::is_integral_v<T> ? 'i' : 'V', sizeof(T), 0};
}

template <typename... Types, size_t... Places>
inline void unpack(void (*kernel)(Types...), void** arguments, std::index_sequence<Places...>) {
    kernel(*(Types*)arguments[Places]...);
}

template <auto kernel, typename... Types> inline Entry entry_of(void (*)(Types...)) {
    static const Parameter parameters[] = {parameter_of<Types>()..., {}};
    return {[](void** arguments) { unpack(kernel, arguments, std::index_sequence_for<Types...>()); }, parameters};
}

#define EXPORT(kernel) extern "C" Entry entry_##kernel() { return entry_of<kernel>(kernel); }
