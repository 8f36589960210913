// What a compiled kernel needs from the scheduler.
#pragma once

struct dim3 {
    unsigned x, y, z;
};

struct Position {
    dim3 thread, block, block_size, grid_size;
    int lane;
};

struct Parameter {
    int kind, size, target_size;
};

struct Entry {
    void (*call)(void** arguments);
    const Parameter* parameters;
};

enum Exchange { READ, BALLOT, MATCH };

extern Position emulated;
int block_barrier(int vote);
unsigned long long exchange(unsigned mask, unsigned long long value, Exchange kind, int source);
void let_others_run();
