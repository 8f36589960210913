// Runs a kernel's threads as fibers, in an order that a seed shuffles, and checks every address that they touch.
// Kernels are built with -fsanitize=kernel-address, which calls the __asan hooks below, and with UBSan.
#include "engine.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

Position emulated;

namespace {

constexpr int MOST_THREADS = 1024;
constexpr int STACK_BYTES = (1 << 16) + 320;  // a power of two would put every stack's top in one set of the cache
typedef unsigned long long u64;

enum State { READY, AT_BARRIER, AT_EXCHANGE, DONE };

// The compiler's own setjmp is several times as fast as the C library's, and switching is most of the work.
typedef void* Place[5];

struct Fiber {
    Place resume;
    State state;
    dim3 index;
    unsigned mask;
    Exchange kind;
    int source;
    u64 value, result;
};

struct Span {
    size_t start, stop;
};

alignas(64) char stacks[MOST_THREADS][STACK_BYTES];
Fiber fibers[MOST_THREADS];
Place scheduler;
int current, threads;
struct {
    int first, count, order, turn;
} pass;  // over one warp, whose ready lanes run in turn
void (*kernel)(void**);
void** arguments;
std::vector<Span> allowed;
Span shared;
std::minstd_rand shuffler;
char fault[300];

[[noreturn, gnu::noinline]] void jump(void** place) { __builtin_longjmp(place, 1); }

// Where the pass goes on: in its next ready lane, or in the scheduler once it is over.
inline void** next_place() {
    while (pass.turn < 32) {
        int lane = pass.turn++ ^ pass.order;
        if (lane >= pass.count || fibers[pass.first + lane].state != READY) continue;
        current = pass.first + lane;
        emulated.thread = fibers[current].index;
        emulated.lane = lane;
        return fibers[current].resume;
    }
    return scheduler;
}

[[gnu::noinline]] void yield(State state) {
    fibers[current].state = state;
    if (!__builtin_setjmp(fibers[current].resume)) jump(next_place());
}

[[noreturn]] void fail(const char* what) {
    snprintf(fault, sizeof fault, "%s, in block %u, thread %d", what, emulated.block.x, current);
    jump(scheduler);
}

void serve() {
    for (;;) {
        yield(DONE);
        kernel(arguments);
    }
}

void start_fibers() {
    pass.turn = 32;
    for (current = 0; current < MOST_THREADS; ++current) {
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = {stacks[current], 0, STACK_BYTES};
        makecontext(&context, serve, 0);
        if (!__builtin_setjmp(scheduler)) setcontext(&context);
    }
}

[[gnu::noinline]] void run_pass(int first, int count) {
    pass = {first, count, int(shuffler() % 32), 0};
    if (!__builtin_setjmp(scheduler)) jump(next_place());
}

// Complete each exchange at which all the lanes of its mask, bar those that have ended, are waiting.
void complete_exchanges(Fiber* lanes, int count) {
    for (int first = 0; first < count; ++first) {
        if (lanes[first].state != AT_EXCHANGE) continue;
        unsigned mask = lanes[first].mask, present = 0, votes = 0;
        bool whole = true;
        for (int lane = 0; whole && lane < count; ++lane) {
            if (!(mask >> lane & 1) || lanes[lane].state == DONE) continue;
            whole &= lanes[lane].state == AT_EXCHANGE && lanes[lane].mask == mask && lanes[lane].kind == lanes[first].kind;
            present |= 1u << lane;
            votes |= unsigned(lanes[lane].value != 0) << lane;
        }
        if (!whole) continue;
        for (int lane = 0; lane < count; ++lane) {
            if (!(present >> lane & 1)) continue;
            Fiber& fiber = lanes[lane];
            fiber.state = READY;
            fiber.result = fiber.kind == BALLOT ? votes : 0;
            if (fiber.kind == READ) fiber.result = present >> fiber.source & 1 ? lanes[fiber.source].value : shuffler();
            for (int other = 0; fiber.kind == MATCH && other < count; ++other)
                if (present >> other & 1 && lanes[other].value == fiber.value) fiber.result |= 1u << other;
        }
    }
}

// A warp runs as far as it can before the next starts, which is what shows up a missing barrier.
void run_block(std::vector<int>& warps) {
    memset((void*)shared.start, 0xa5 + shuffler() % 7, shared.stop - shared.start);
    for (int thread = 0; thread < threads; ++thread) fibers[thread].state = READY;
    for (;;) {
        std::shuffle(warps.begin(), warps.end(), shuffler);
        for (int warp : warps) {
            int first = 32 * warp, count = std::min(32, threads - first);
            for (bool moved = true; moved;) {
                run_pass(first, count);
                if (*fault) return;
                complete_exchanges(fibers + first, count);
                moved = std::any_of(fibers + first, fibers + first + count, [](Fiber& it) { return it.state == READY; });
            }
        }
        int waiting = 0, votes = 0;
        for (int thread = 0; thread < threads; ++thread) {
            if (fibers[thread].state == AT_EXCHANGE) return (void)strcpy(fault, "a warp exchange that not all its lanes reach");
            if (fibers[thread].state == AT_BARRIER) ++waiting, votes += fibers[thread].value;
        }
        if (!waiting) return;
        if (waiting < threads) return (void)strcpy(fault, "a barrier that not all of the block reaches");
        for (int thread = 0; thread < threads; ++thread) fibers[thread].state = READY, fibers[thread].result = votes;
    }
}

// The kernel's constants may be read, and its thread-local block is its shared memory.
int note_module(dl_phdr_info* module, size_t, void* base) {
    if (module->dlpi_addr != (size_t)base) return 0;
    for (int i = 0; i < module->dlpi_phnum; ++i) {
        const auto& segment = module->dlpi_phdr[i];
        size_t start = segment.p_type == PT_TLS ? (size_t)module->dlpi_tls_data : module->dlpi_addr + segment.p_vaddr;
        if (segment.p_type == PT_TLS) shared = {start, start + segment.p_memsz};
        if (segment.p_type == PT_TLS || segment.p_type == PT_LOAD) allowed.push_back({start, start + segment.p_memsz});
    }
    return 1;
}

inline void check(size_t address, size_t size) {
    if (address - (size_t)stacks[current] < STACK_BYTES || address - (size_t)&emulated < sizeof emulated) return;
    for (Span& span : allowed) {
        if (address < span.start || address + size > span.stop) continue;
        if (&span > &allowed[1]) std::swap(span, (&span)[-1]);  // those in use drift to the front
        return;
    }
    fail("an access out of bounds");
}

}  // namespace

int block_barrier(int vote) {
    fibers[current].value = vote;
    yield(AT_BARRIER);
    return fibers[current].result;
}

u64 exchange(unsigned mask, u64 value, Exchange kind, int source) {
    Fiber& fiber = fibers[current];
    if (!(mask >> current % 32 & 1)) fail("a warp exchange whose mask leaves out the caller");
    fiber.mask = mask, fiber.value = value, fiber.kind = kind, fiber.source = source;
    yield(AT_EXCHANGE);
    return fiber.result;
}

void let_others_run() {
    if (shuffler() % 4 == 0) yield(READY);
}

extern "C" {

#define HOOKS(size)                                                        \
    void __asan_load##size##_noabort(size_t address) { check(address, size); } \
    void __asan_store##size##_noabort(size_t address) { check(address, size); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
void __asan_loadN_noabort(size_t address, size_t size) { check(address, size); }
void __asan_storeN_noabort(size_t address, size_t size) { check(address, size); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}

#define UNDEFINED(name, what) void __ubsan_handle_##name() { fail(what); }
UNDEFINED(add_overflow, "signed overflow")
UNDEFINED(sub_overflow, "signed overflow")
UNDEFINED(mul_overflow, "signed overflow")
UNDEFINED(negate_overflow, "signed overflow")
UNDEFINED(divrem_overflow, "a division by zero")
UNDEFINED(shift_out_of_bounds, "a shift past the width")
UNDEFINED(out_of_bounds, "an index out of bounds")
UNDEFINED(type_mismatch_v1, "a misaligned access")

// Returns what went wrong, or an empty string. `spans` are the addresses that the kernel may touch.
const char* launch(void (*call)(void**), void** values, const unsigned* sizes, const Span* spans, int span_count,
                   unsigned seed) {
    static bool started = false;
    if (!started) start_fibers();
    *fault = 0;
    kernel = call, arguments = values;
    shuffler.seed(seed + 1);
    allowed.assign(spans, spans + span_count);
    Dl_info module;
    dladdr((void*)call, &module);
    dl_iterate_phdr(note_module, module.dli_fbase);

    dim3 grid = emulated.grid_size = {sizes[0], sizes[1], sizes[2]};
    dim3 block = emulated.block_size = {sizes[3], sizes[4], sizes[5]};
    threads = block.x * block.y * block.z;
    for (unsigned i = 0; i < (unsigned)threads; ++i) fibers[i].index = {i % block.x, i / block.x % block.y, i / block.x / block.y};
    std::vector<int> warps((threads + 31) / 32);
    std::vector<unsigned> blocks(grid.x * grid.y * grid.z);
    std::iota(warps.begin(), warps.end(), 0);
    std::iota(blocks.begin(), blocks.end(), 0);
    // Seed 0 keeps the blocks in order, as a GPU roughly does.
    if (seed) std::shuffle(blocks.begin(), blocks.end(), shuffler);
    for (unsigned i : blocks) {
        emulated.block = {i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y};
        run_block(warps);
        if (*fault) break;
    }
    started = !*fault;  // a fault leaves fibers in mid-kernel
    return fault;
}
}
