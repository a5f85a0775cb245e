// Poisson's equation on a square, by conjugate gradients: small tasks on slabs of rows, with halos, sums, and a
// test on the host in each iteration. It exits with 0 if its result is right.
//
//     cg [auto | cpu | sim:1 | cuda]

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <warpline.h>

enum { SIDE = 128, POINTS = SIDE * SIDE, SLABS = 8, EACH = POINTS / SLABS, MAX_ITERATIONS = 2000 };

// For the residual's norm, relative to that of the right-hand side, which is all ones.
static const double TOLERANCE = 1e-8;

#define COUNT(array) (sizeof(array) / sizeof *(array))

static void check(warpline_status status) {
    if (status != WARPLINE_OK) {
        fprintf(stderr, "error: %s\n", warpline_error_message());
        exit(1);
    }
}

// ---- The bodies, for a GPU and for a CPU. `p` in `apply` starts at the row above its slab. -------

static const char SOURCE[] =
    "__device__ void add(double* sum, double x) {\n"
    "    for (int lanes = 16; lanes; lanes /= 2) x += __shfl_down_sync(~0u, x, lanes);\n"
    "    if (threadIdx.x % 32 == 0) atomicAdd(sum, x);\n"
    "}\n"
    "#define I (int)(blockIdx.x * blockDim.x + threadIdx.x)\n"
    "extern \"C\" __global__ void apply(const double* p, double* q, double* pq, int side) {\n"
    "    const double* at = p + side + I;\n"
    "    q[I] = 4 * *at - at[-side] - at[side] - (I % side ? at[-1] : 0) - ((I + 1) % side ? at[1] : 0);\n"
    "    add(pq, *at * q[I]);\n"
    "}\n"
    "extern \"C\" __global__ void advance(const double* rr, const double* pq, const double* p,\n"
    "                                   const double* q, double* x, double* r, double* next) {\n"
    "    x[I] += *rr / *pq * p[I];\n"
    "    r[I] -= *rr / *pq * q[I];\n"
    "    add(next, r[I] * r[I]);\n"
    "}\n"
    "extern \"C\" __global__ void turn(const double* rr, const double* next, const double* r, double* p) {\n"
    "    p[I] = r[I] + *next / *rr * p[I];\n"
    "}\n"
    "extern \"C\" __global__ void roll(double* rr, double* next, double* pq) {\n"
    "    if (I == 0) *rr = *next, *next = *pq = 0;\n"
    "}\n";

static double laplacian(const double *at, size_t i) {
    return 4 * *at - at[-SIDE] - at[SIDE] - (i % SIDE ? at[-1] : 0) - ((i + 1) % SIDE ? at[1] : 0);
}

// Sets q = Ap, and adds to p.q.
static int apply(void *context, const warpline_view *views) {
    const double *p = (const double *)views[0].data + SIDE;
    double *q = views[1].data, *pq = views[2].data;
    for (size_t i = 0; i < EACH; i++) {
        q[i] = laplacian(p + i, i);
        *pq += p[i] * q[i];
    }
    return 0;
}

// Steps x along p, and adds to the next r.r.
static int advance(void *context, const warpline_view *views) {
    const double *rr = views[0].data, *pq = views[1].data, *p = views[2].data, *q = views[3].data;
    double *x = views[4].data, *r = views[5].data, *next = views[6].data, step = *rr / *pq;
    for (size_t i = 0; i < EACH; i++) {
        x[i] += step * p[i];
        r[i] -= step * q[i];
        *next += r[i] * r[i];
    }
    return 0;
}

// Turns p to the next direction.
static int turn(void *context, const warpline_view *views) {
    const double *rr = views[0].data, *next = views[1].data, *r = views[2].data;
    double *p = views[3].data, ratio = *next / *rr;
    for (size_t i = 0; i < EACH; i++) p[i] = r[i] + ratio * p[i];
    return 0;
}

// Makes the scalars ready for the next iteration.
static int roll(void *context, const warpline_view *views) {
    double *rr = views[0].data, *next = views[1].data, *pq = views[2].data;
    *rr = *next;
    *next = *pq = 0;
    return 0;
}

// ---- The program --------------------------------------------------------------------------------

typedef struct {
    const char *name;
    warpline_body cpu;
    size_t threads;
    // Whether the kernel takes the side after the pointers of its accesses.
    bool takes_side;
    warpline_kernel kernel;
} Step;

static void submit(warpline_runtime rt, const Step *step, const warpline_access *accesses, size_t count) {
    const int side = SIDE;
    warpline_argument arguments[8];
    for (size_t i = 0; i < count; i++) arguments[i] = (warpline_argument)WARPLINE_POINTER(i);
    arguments[count] = (warpline_argument)WARPLINE_VALUE(side);
    warpline_task task = {
        .accesses = accesses,
        .access_count = count,
        .cpu = step->cpu,
        .call = {step->kernel, warpline_threads(step->threads), arguments, count + step->takes_side},
    };
    check(warpline_submit(rt, &task));
}

// A square with a row of zeros above it and one below.
typedef struct {
    double values[SIDE + POINTS + SIDE];
    warpline_data whole, slabs[SLABS];
} Square;

static void lend(warpline_runtime rt, Square *square, double value) {
    for (size_t i = 0; i < POINTS; i++) square->values[SIDE + i] = value;
    check(warpline_data_borrow(rt, WARPLINE_VECTOR(square->values, COUNT(square->values)), true, &square->whole));
    for (size_t s = 0; s < SLABS; s++) {
        check(warpline_data_part(square->whole, SIDE + s * EACH, EACH, 0, 1, &square->slabs[s]));
    }
}

// This leaves the tasks' results in the values.
static void take_back(Square *square) {
    for (size_t s = 0; s < SLABS; s++) check(warpline_data_release(square->slabs[s]));
    check(warpline_data_release(square->whole));
}

// Solves Ax = 1, and returns the number of iterations.
static int solve(warpline_runtime rt, Square *x) {
    static Square r, p, q;
    Step steps[] = {{"apply", apply, EACH, true}, {"advance", advance, EACH}, {"turn", turn, EACH}, {"roll", roll, 1}};
    for (size_t i = 0; i < COUNT(steps); i++) {
        check(warpline_kernel_from_source(steps[i].name, SOURCE, &steps[i].kernel));
    }
    lend(rt, x, 0), lend(rt, &r, 1), lend(rt, &p, 1), lend(rt, &q, 0);
    warpline_data around_p[SLABS], rr, next, pq;
    for (size_t s = 0; s < SLABS; s++) {
        check(warpline_data_part(p.whole, s * EACH, EACH + 2 * SIDE, 0, 1, &around_p[s]));
    }
    double squares = POINTS;
    check(warpline_data_copy(rt, WARPLINE_VECTOR(&squares, 1), &rr));
    check(warpline_data_zeros(rt, sizeof(double), 1, 1, &next));
    check(warpline_data_zeros(rt, sizeof(double), 1, 1, &pq));
    const warpline_reduction sum = warpline_sum_of(WARPLINE_F64);

    int iterations = 0;
    for (; sqrt(squares / POINTS) > TOLERANCE && iterations < MAX_ITERATIONS; iterations++) {
        for (size_t s = 0; s < SLABS; s++) {
            warpline_access uses[] = {
                {around_p[s], WARPLINE_READ}, {q.slabs[s], WARPLINE_WRITE}, {pq, WARPLINE_REDUCE, sum},
            };
            submit(rt, &steps[0], uses, COUNT(uses));
        }
        for (size_t s = 0; s < SLABS; s++) {
            warpline_access uses[] = {
                {rr, WARPLINE_READ},           {pq, WARPLINE_READ},           {p.slabs[s], WARPLINE_READ},
                {q.slabs[s], WARPLINE_READ},   {x->slabs[s], WARPLINE_UPDATE}, {r.slabs[s], WARPLINE_UPDATE},
                {next, WARPLINE_REDUCE, sum},
            };
            submit(rt, &steps[1], uses, COUNT(uses));
        }
        for (size_t s = 0; s < SLABS; s++) {
            warpline_access uses[] = {
                {rr, WARPLINE_READ}, {next, WARPLINE_READ}, {r.slabs[s], WARPLINE_READ}, {p.slabs[s], WARPLINE_UPDATE},
            };
            submit(rt, &steps[2], uses, COUNT(uses));
        }
        warpline_access uses[] = {{rr, WARPLINE_UPDATE}, {next, WARPLINE_UPDATE}, {pq, WARPLINE_WRITE}};
        submit(rt, &steps[3], uses, COUNT(uses));
        check(warpline_data_read(rr, WARPLINE_VECTOR(&squares, 1)));
    }

    for (size_t s = 0; s < SLABS; s++) check(warpline_data_release(around_p[s]));
    take_back(x), take_back(&r), take_back(&p), take_back(&q);
    check(warpline_data_release(rr)), check(warpline_data_release(next)), check(warpline_data_release(pq));
    for (size_t i = 0; i < COUNT(steps); i++) check(warpline_kernel_release(steps[i].kernel));
    return iterations;
}

int main(int argc, char **argv) {
    static Square x;
    warpline_settings settings = {.devices = argc > 1 ? argv[1] : "auto"};
    warpline_runtime rt;
    check(warpline_runtime_create(&settings, &rt));
    int iterations = solve(rt, &x);
    check(warpline_wait(rt));
    check(warpline_runtime_release(rt));

    double squares = 0;
    for (size_t i = 0; i < POINTS; i++) squares += pow(1 - laplacian(x.values + SIDE + i, i), 2);
    double residual = sqrt(squares / POINTS);
    printf("%d iterations on %s leave a residual of %.1e\n", iterations, settings.devices, residual);
    return residual < 2 * TOLERANCE ? 0 : 1;
}
