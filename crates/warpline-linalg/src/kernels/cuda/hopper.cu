// Batched f64 products on the tensor cores of compute capability 9.0, where cuBLAS has its fastest
// kernels only for matrices that lie at even strides.
//
// blockIdx.y is the task, and blockIdx.x a block of ROWS by COLS of its result, of which each warp
// has a quarter. Sizes are multiples of ROWS, COLS and DEPTH, and columns start at multiples of 16
// bytes. The factors pass through shared memory in slices of DEPTH, of which two are on their way
// while a third is multiplied.

#if __CUDA_ARCH__ >= 900

constexpr int ROWS = 128, COLS = 64, DEPTH = 16, STAGES = 3, THREADS = 128;
constexpr int WARP_ROWS = ROWS / 2, WARP_COLS = COLS / 2, STEPS = DEPTH / 4;
// The result's old values are fetched into the cache this many slices before the end.
constexpr int LOOK_AHEAD = 6;

struct Operands {
    const double *a, *b;
    double* c;
};

// Which elements of the result count.
enum Part : int { WHOLE, LOWER, UPPER };

// A thread's share in copying N rows of the left factor, or N columns of the right one. With DEEP,
// neighbours in memory lie along the depth.
template <int N, bool DEEP> struct Factor {
    static constexpr int LENGTH = DEEP ? DEPTH : N, LINES = DEEP ? N : DEPTH;
    // The padding spreads a warp's reads over all banks.
    static constexpr int PITCH = LENGTH + 4, SIZE = PITCH * LINES, AT_ONCE = 2 * THREADS / LENGTH;

    const double* from;
    int to, pitch;

    __device__ Factor(const double* tile, int pitch, int first) : pitch(pitch) {
        int line = 2 * threadIdx.x / LENGTH, along = 2 * threadIdx.x % LENGTH;
        from = tile + (DEEP ? size_t(first) * pitch : first) + size_t(line) * pitch + along;
        to = line * PITCH + along;
    }

    static __device__ int at(int i, int k) { return DEEP ? i * PITCH + k : k * PITCH + i; }

    // Starts one of the parts of the next slice's copy.
    __device__ void copy(double* stage, int part, int parts) {
#pragma unroll
        for (int line = part * AT_ONCE; line < LINES; line += parts * AT_ONCE) {
            unsigned target = __cvta_generic_to_shared(stage + to + line * PITCH);
            const double* source = from + size_t(line) * pitch;
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(source));
        }
        if (part == parts - 1) from += DEEP ? DEPTH : size_t(DEPTH) * pitch;
    }
};

__device__ void end_slice() { asm volatile("cp.async.commit_group;" ::: "memory"); }

__device__ void await_oldest_slice() {
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
}

// Adds to 16 columns by 8 rows. The instruction makes the transpose, which leaves each thread with
// neighbours in a column.
__device__ void multiply(double2& near, double2& far, const double* b, double a) {
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
                 "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+d"(near.x), "+d"(near.y), "+d"(far.x), "+d"(far.y)
                 : "d"(b[0]), "d"(b[1]), "d"(a));
}

struct Problem {
    int rows, depth, lda, ldb, ldc;
    Part part;
};

template <bool TA, bool TB> __device__ void product(Operands task, Problem p, double alpha, double beta) {
    using A = Factor<ROWS, TA>;
    using B = Factor<COLS, !TB>;
    constexpr int STAGE = A::SIZE + B::SIZE;
    extern __shared__ double stages[];

    int row = blockIdx.x % (p.rows / ROWS) * ROWS, col = blockIdx.x / (p.rows / ROWS) * COLS;
    if (p.part == LOWER ? row + ROWS <= col : p.part == UPPER && col + COLS <= row) return;
    int warp = threadIdx.x / 32, quad = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    int warp_row = warp % 2 * WARP_ROWS, warp_col = warp / 2 * WARP_COLS;

    A a(task.a, p.lda, row);
    B b(task.b, p.ldb, col);
    auto copy = [&](double* stage, int part, int parts) {
        a.copy(stage, part, parts);
        b.copy(stage + A::SIZE, part, parts);
    };
    // The registers of one step are loaded while those of the step before are multiplied.
    double from_a[2][WARP_ROWS / 8], from_b[2][WARP_COLS / 8];
    auto load = [&](const double* stage, int step) {
        int k = 4 * step + member;
#pragma unroll
        for (int j = 0; j < WARP_COLS / 8; j++)
            from_b[step % 2][j] = stage[A::SIZE + B::at(warp_col + 8 * j + quad, k)];
#pragma unroll
        for (int i = 0; i < WARP_ROWS / 8; i++)
            from_a[step % 2][i] = stage[A::at(warp_row + 8 * i + quad, k)];
    };

    int slices = p.depth / DEPTH;
#pragma unroll
    for (int slice = 0; slice < STAGES - 1; slice++) {
        if (slice < slices) copy(stages + slice * STAGE, 0, 1);
        end_slice();
    }
    double *current = stages, *const last = stages + (STAGES - 1) * STAGE, *spare = last;
    await_oldest_slice();
    load(current, 0);

    double2 sums[WARP_COLS / 8][WARP_ROWS / 8] = {};
    for (int left = slices; left > 0; left--) {
        if (left == LOOK_AHEAD && beta != 0)
            for (int at = 16 * threadIdx.x; at < ROWS * COLS; at += 16 * THREADS) {
                const double* line = task.c + row + at % ROWS + size_t(col + at / ROWS) * p.ldc;
                asm volatile("prefetch.global.L2 [%0];" ::"l"(line));
            }
#pragma unroll
        for (int step = 0; step < STEPS; step++) {
            if (step == STEPS - 1) {
                end_slice();
                await_oldest_slice();
                spare = current;
                current = current == last ? stages : current + STAGE;
            } else if (left >= STAGES) {
                copy(spare, step, STEPS - 1);
            }
            load(current, (step + 1) % STEPS);
#pragma unroll
            for (int j = 0; j < WARP_COLS / 8; j += 2)
#pragma unroll
                for (int i = 0; i < WARP_ROWS / 8; i++)
                    multiply(sums[j][i], sums[j + 1][i], &from_b[step % 2][j], from_a[step % 2][i]);
        }
    }

    // Half of the old values at a time, since each round of loads costs a trip to memory.
    row += warp_row + 2 * member, col += warp_col + quad;
    auto pair = [&](int i, int j) { return (double2*)(task.c + row + 8 * i + size_t(col + 8 * j) * p.ldc); };
    auto counts = [&](int i, int j) { return p.part == WHOLE || (p.part == LOWER ? i >= j : i <= j); };
#pragma unroll
    for (int half = 0; half < WARP_COLS / 8; half += 2) {
        double2 old[2][WARP_ROWS / 8] = {};
        if (beta != 0)
#pragma unroll
            for (int n = 0; n < WARP_ROWS / 4; n++) old[n % 2][n / 2] = __ldcs(pair(n / 2, half + n % 2));
#pragma unroll
        for (int n = 0; n < WARP_ROWS / 4; n++) {
            int i = n / 2, j = half + n % 2;
            double2 value = old[n % 2][i];
            if (counts(row + 8 * i, col + 8 * j)) value.x = alpha * sums[j][i].x + beta * value.x;
            if (counts(row + 8 * i + 1, col + 8 * j)) value.y = alpha * sums[j][i].y + beta * value.y;
            __stcs(pair(i, j), value);
        }
    }
}

#define KERNEL(NAME, TA, TB)                                                  \
    extern "C" __global__ void __launch_bounds__(THREADS, 2)                  \
        NAME(const Operands* tasks, Problem p, double alpha, double beta) {   \
        product<TA, TB>(tasks[blockIdx.y], p, alpha, beta);                   \
    }

KERNEL(product_nn, false, false)
KERNEL(product_nt, false, true)
KERNEL(product_tn, true, false)
KERNEL(product_tt, true, true)

#endif
