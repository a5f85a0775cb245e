// A graph of empty tasks with OpenMP's `depend`. One of the team's threads submits them.

#include "graphs.h"

int main(int argc, char **argv) {
    plan(argc > 1 ? argv[1] : "");
    double seconds = 0;
#pragma omp parallel
#pragma omp single
    {
        double began = now();
        for (long task = 0; task < tasks; task++) {
            Step step = steps[task % round_len];
            uint64_t *x = values[step.data[0]], *a = values[step.data[1]];
            uint64_t *b = values[step.data[2]], *c = values[step.data[3]];
            if (step.count == 0) {
#pragma omp task
                __asm__ volatile("");
            } else if (step.count == 1) {
#pragma omp task depend(inout : *x)
                ++*x;
            } else if (step.count == 2) {
#pragma omp task depend(inout : *x) depend(in : *a)
                ++*x;
            } else if (step.count == 3) {
#pragma omp task depend(inout : *x) depend(in : *a, *b)
                ++*x;
            } else {
#pragma omp task depend(inout : *x) depend(in : *a, *b, *c)
                ++*x;
            }
            // Unbounded, the lists of readers make this quadratic.
            if (task % 8192 == 8191) {
#pragma omp taskwait
            }
        }
#pragma omp taskwait
        seconds = now() - began;
    }
    return report(seconds);
}
