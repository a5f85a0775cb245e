// What chain.c and chain.cpp share: the work of gpu/chain, its check, and its timing.

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TASKS = 100000, WARP = 32, RUNS = 7 };

static const char CHAIN[] = "extern \"C\" __global__ void chain(unsigned* x, unsigned step) {"
                            "    x[threadIdx.x] = 3 * x[threadIdx.x] + step;"
                            "}";

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static int by_value(const void *a, const void *b) { return *(const double *)a < *(const double *)b ? -1 : 1; }

// `run` does the work on the values, and returns the seconds of its timed part. The first run warms up.
static void measure(const char *name, double (*run)(unsigned *values)) {
    double seconds[1 + RUNS];
    for (int i = 0; i <= RUNS; i++) {
        unsigned values[WARP], expected[WARP];
        for (unsigned j = 0; j < WARP; j++) values[j] = expected[j] = j * 0x9e3779b9u;
        for (unsigned step = 0; step < TASKS; step++) {
            for (int j = 0; j < WARP; j++) expected[j] = 3 * expected[j] + step;
        }
        seconds[i] = run(values);
        if (memcmp(values, expected, sizeof values)) fprintf(stderr, "error: %s is wrong\n", name), exit(1);
    }
    qsort(seconds + 1, RUNS, sizeof *seconds, by_value);
    printf("{\"case\": \"%s\", \"seconds\": %.6f}\n", name, seconds[1 + RUNS / 2]);
}
