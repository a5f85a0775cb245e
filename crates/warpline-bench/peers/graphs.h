// The task graphs of the cases cpu/independent, chain, stencil16 and cholesky-graph, for any runtime.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { TASKS = 1000000, WIDTH = 16, TILES = 64, MOST_DATA = TILES * (TILES + 1) / 2 };

// A task adds one to the first of its data, and reads the others.
typedef struct { int count, data[4]; } Step;

// As in Warpline's cases, the counters are two cache lines apart.
static uint64_t values[MOST_DATA][16];
static Step steps[TILES * TILES * TILES];
static long round_len, tasks;

static int tile(int row, int col) { return row * (row + 1) / 2 + col; }

static void plan(const char *graph) {
    if (!strcmp(graph, "independent")) {
        steps[round_len++] = (Step){0, {0}};
    } else if (!strcmp(graph, "chain")) {
        steps[round_len++] = (Step){1, {0}};
    } else if (!strcmp(graph, "stencil16")) {
        for (int x = 0; x < 2 * WIDTH; x++) {
            int other = (1 - x / WIDTH) * WIDTH;
            steps[round_len++] = (Step){
                4, {x, other + (x + WIDTH - 1) % WIDTH, other + x % WIDTH, other + (x + 1) % WIDTH}};
        }
    } else if (!strcmp(graph, "cholesky-graph")) {
        for (int k = 0; k < TILES; k++) {
            steps[round_len++] = (Step){1, {tile(k, k)}};
            for (int i = k + 1; i < TILES; i++) steps[round_len++] = (Step){2, {tile(i, k), tile(k, k)}};
            for (int i = k + 1; i < TILES; i++) {
                steps[round_len++] = (Step){2, {tile(i, i), tile(i, k)}};
                for (int j = k + 1; j < i; j++)
                    steps[round_len++] = (Step){3, {tile(i, j), tile(i, k), tile(j, k)}};
            }
        }
    } else {
        fprintf(stderr, "error: there is no graph %s\n", graph);
        exit(2);
    }
    tasks = (TASKS + round_len - 1) / round_len * round_len;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

// Prints the milliseconds, if every update was counted.
static int report(double seconds) {
    long counted = 0;
    for (int x = 0; x < MOST_DATA; x++) counted += values[x][0];
    if (counted != (steps[0].count ? tasks : 0)) {
        fprintf(stderr, "error: %ld of %ld updates were counted\n", counted, tasks);
        return 1;
    }
    printf("%.0f\n", 1e3 * seconds);
    return 0;
}
