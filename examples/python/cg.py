#!/usr/bin/env python3
"""Solves a tridiagonal system by conjugate gradients, with each step as a task.

    cg.py [DEVICE]

The steps are CUDA kernels, each with a NumPy function for where there is no GPU. The scalars are
data too, so the host waits only to test for convergence.
"""

import sys

import numpy as np
from numpy.typing import NDArray
from warpline.tasks import Data, Kernel, Read, Runtime, Update, Write

SIZE, THREADS = 100_000, 256
TOLERANCE, STEPS_PER_TEST, MOST_TESTS = 1e-10, 10, 100

SOURCE = """
#define EACH(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)

extern "C" __global__ void multiply(int n, const double* x, double* y) {
    EACH(i, n) y[i] = 2.1 * x[i] - (i > 0 ? x[i - 1] : 0) - (i + 1 < n ? x[i + 1] : 0);
}

extern "C" __global__ void clear(double* sum) { *sum = 0; }

extern "C" __global__ void dot(int n, const double* x, const double* y, double* sum) {
    double own = 0;
    EACH(i, n) own += x[i] * y[i];
    for (int by = 16; by > 0; by /= 2) own += __shfl_down_sync(~0u, own, by);
    if (threadIdx.x % 32 == 0) atomicAdd(sum, own);
}

extern "C" __global__ void step(int n, double sign, const double* rr, const double* pq,
                                const double* p, double* x) {
    EACH(i, n) x[i] += sign * *rr / *pq * p[i];
}

extern "C" __global__ void turn(int n, const double* after, const double* before,
                                const double* r, double* p) {
    EACH(i, n) p[i] = r[i] + *after / *before * p[i];
}
"""


def multiply_on_cpu(n: int, x: Read, y: Write) -> None:
    y[:] = 2.1 * x
    y[1:] -= x[:-1]
    y[:-1] -= x[1:]


def clear_on_cpu(total: Write) -> None:
    total[...] = 0


def dot_on_cpu(n: int, x: Read, y: Read, total: Update) -> None:
    total += x @ y


def step_on_cpu(n: int, sign: float, rr: Read, pq: Read, p: Read, x: Update) -> None:
    x += sign * rr / pq * p


def turn_on_cpu(n: int, after: Read, before: Read, r: Read, p: Update) -> None:
    p[:] = r + after / before * p


multiply = Kernel(SOURCE, "multiply", modes={"y": Write}, cpu=multiply_on_cpu)
clear = Kernel(SOURCE, "clear", modes={"sum": Write}, cpu=clear_on_cpu)
dot = Kernel(SOURCE, "dot", cpu=dot_on_cpu)
step = Kernel(SOURCE, "step", cpu=step_on_cpu)
turn = Kernel(SOURCE, "turn", cpu=turn_on_cpu)


def solve(rt: Runtime, b: NDArray[np.float64]) -> Data:
    n, blocks = len(b), -(-len(b) // THREADS)
    x, q, r, p = rt.zeros(n), rt.zeros(n), rt.array(b), rt.array(b)
    rr, before, pq = rt.array(b @ b), rt.zeros(()), rt.zeros(())

    def product(left: Data, right: Data, total: Data) -> None:
        clear(1, 1, (total,))
        dot(blocks, THREADS, (n, left, right, total))

    for _ in range(MOST_TESTS):
        for _ in range(STEPS_PER_TEST):
            multiply(blocks, THREADS, (n, p, q))
            product(p, q, pq)
            step(blocks, THREADS, (n, 1.0, rr, pq, p, x))
            step(blocks, THREADS, (n, -1.0, rr, pq, q, r))
            rr, before = before, rr
            product(r, r, rr)
            turn(blocks, THREADS, (n, rr, before, r, p))
        if float(rr) <= TOLERANCE**2 * (b @ b):
            break
    return x


def main() -> None:
    b, ax = np.random.default_rng(1).standard_normal(SIZE), np.empty(SIZE)
    with Runtime(sys.argv[1] if sys.argv[1:] else "auto") as rt:
        multiply_on_cpu(SIZE, solve(rt, b).numpy(), ax)
    residual = np.linalg.norm(ax - b) / np.linalg.norm(b)
    print(f"{rt.stats()['tasks']} tasks on {rt.device}, relative residual {residual:.1e}")
    if not residual <= 10 * TOLERANCE:
        sys.exit("error: the solution is wrong")


if __name__ == "__main__":
    main()
