// Poisson's equation on a square, by conjugate gradients: small tasks on slabs of rows, with halos, sums, and a
// test on the host in each iteration. It exits with 0 if its result is right.
//
// nvcc builds it for a GPU. A plain C++ compiler, given `-x c++`, builds it for the CPU and for simulated devices.
//
//     cg [auto | cpu | sim:1 | cuda]

#include <algorithm>
#include <cmath>
#include <iostream>

#include <warpline_tasks.hpp>

constexpr int SIDE = 128, POINTS = SIDE * SIDE, SLABS = 8, EACH = POINTS / SLABS, MAX_ITERATIONS = 2000;

// For the residual's norm, relative to that of the right-hand side, which is all ones.
constexpr double TOLERANCE = 1e-8;

#ifdef __CUDACC__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

ANYWHERE void add(double *sum, double x) {
#ifdef __CUDA_ARCH__
    for (int lanes = 16; lanes; lanes /= 2) x += __shfl_down_sync(~0u, x, lanes);
    if (threadIdx.x % 32 == 0) atomicAdd(sum, x);
#else
    *sum += x;
#endif
}

ANYWHERE double laplacian(const double *at, int i) {
    return 4 * *at - at[-SIDE] - at[SIDE] - (i % SIDE ? at[-1] : 0) - ((i + 1) % SIDE ? at[1] : 0);
}

// Sets q = Ap, and adds to p.q. `p` starts at the row above the slab.
struct Apply {
    ANYWHERE void operator()(int i, const double *p, double *q, double *pq) const {
        q[i] = laplacian(p + SIDE + i, i);
        add(pq, p[SIDE + i] * q[i]);
    }
};

// Steps x along p, and adds to the next r.r.
struct Advance {
    ANYWHERE void operator()(int i, const double *rr, const double *pq, const double *p, const double *q, double *x,
                             double *r, double *next) const {
        x[i] += *rr / *pq * p[i];
        r[i] -= *rr / *pq * q[i];
        add(next, r[i] * r[i]);
    }
};

// Turns p to the next direction.
struct Turn {
    ANYWHERE void operator()(int i, const double *rr, const double *next, const double *r, double *p) const {
        p[i] = r[i] + *next / *rr * p[i];
    }
};

// Makes the scalars ready for the next iteration.
struct Roll {
    ANYWHERE void operator()(int, double *rr, double *next, double *pq) const {
        *rr = *next;
        *next = *pq = 0;
    }
};

#ifdef __CUDACC__
template <class Step, class... T> __global__ void for_each_thread(T *...pointers) {
    Step()(blockIdx.x * blockDim.x + threadIdx.x, pointers...);
}
#endif

// Submits a task that runs a step at `count` indices, which is 1 or a multiple of 256.
template <class Step, class... Views>
void for_each(const warpline::Runtime &rt, int count, warpline::Access<Views>... accesses) {
    rt.task(accesses...)
        .cpu([count](Views... views) {
            for (int i = 0; i < count; i++) Step()(i, views.data()...);
        })
        .gpu([count](warpline::Gpu &gpu, Views... views) {
#ifdef __CUDACC__
            for_each_thread<Step><<<(count + 255) / 256, std::min(count, 256), 0, gpu.stream()>>>(views.data()...);
#else
            throw std::runtime_error("a GPU needs this program to be built by nvcc");
#endif
        })
        .submit();
}

// A square with a row of zeros above it and one below.
warpline::Data<double> square(const warpline::Runtime &rt, double value) {
    std::vector<double> values(SIDE + POINTS + SIDE);
    std::fill_n(values.begin() + SIDE, POINTS, value);
    return rt.data(values);
}

// Solves Ax = 1, and returns the number of iterations.
int solve(const warpline::Runtime &rt, const warpline::Data<double> &solution) {
    auto slabs = [](const warpline::Data<double> &all) { return all.part(SIDE, POINTS).chunks(EACH); };
    auto direction = square(rt, 1);
    auto x = slabs(solution), r = slabs(square(rt, 1)), p = slabs(direction), q = slabs(square(rt, 0));
    std::vector<warpline::Data<double>> around_p;
    for (int s = 0; s < SLABS; s++) around_p.push_back(direction.part(s * EACH, EACH + 2 * SIDE));
    auto rr = rt.data(std::array{double{POINTS}}), next = rt.zeros<double>(1), pq = rt.zeros<double>(1);
    auto sum = warpline::Reduction<double>::sum();

    int iterations = 0;
    for (; std::sqrt(rr.to_vector()[0] / POINTS) > TOLERANCE && iterations < MAX_ITERATIONS; iterations++) {
        for (int s = 0; s < SLABS; s++) for_each<Apply>(rt, EACH, around_p[s].read(), q[s].write(), pq.reduce(sum));
        for (int s = 0; s < SLABS; s++) {
            for_each<Advance>(rt, EACH, rr.read(), pq.read(), p[s].read(), q[s].read(), x[s].update(), r[s].update(),
                              next.reduce(sum));
        }
        for (int s = 0; s < SLABS; s++) for_each<Turn>(rt, EACH, rr.read(), next.read(), r[s].read(), p[s].update());
        for_each<Roll>(rt, 1, rr.update(), next.update(), pq.write());
    }
    return iterations;
}

int main(int argc, char **argv) try {
    const char *devices = argc > 1 ? argv[1] : "auto";
    warpline::Runtime rt(devices);
    auto solution = square(rt, 0);
    int iterations = solve(rt, solution);

    std::vector<double> x = solution.to_vector();
    double squares = 0;
    for (int i = 0; i < POINTS; i++) squares += std::pow(1 - laplacian(&x[SIDE + i], i), 2);
    double residual = std::sqrt(squares / POINTS);
    std::cout << iterations << " iterations leave a residual of " << residual << ", with " << rt.counter("copies")
              << " copies to and from " << devices << '\n';
    return residual < 2 * TOLERANCE ? 0 : 1;
} catch (const warpline::Error &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}
