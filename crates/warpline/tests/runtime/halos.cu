// The steps of a conjugate gradient on a slab of `count` points, in rows of `n`.

__device__ size_t point() { return blockIdx.x * (size_t)blockDim.x + threadIdx.x; }

// The slab starts at `first` among the `len` points of `p`.
extern "C" __global__ void apply(const double* p, size_t first, size_t len, double* q, double* pq,
                                 size_t n, size_t count) {
    size_t i = point(), at = first + i;
    if (i >= count) return;
    q[i] = 4 * p[at] - (at >= n ? p[at - n] : 0) - (at + n < len ? p[at + n] : 0) -
           (i % n > 0 ? p[at - 1] : 0) - (i % n < n - 1 ? p[at + 1] : 0);
    atomicAdd(pq, p[at] * q[i]);
}

extern "C" __global__ void advance(const double* rr, const double* pq, const double* p,
                                   const double* q, double* x, double* r, double* next, size_t count) {
    size_t i = point();
    if (i >= count) return;
    x[i] += *rr / *pq * p[i];
    r[i] -= *rr / *pq * q[i];
    atomicAdd(next, r[i] * r[i]);
}

extern "C" __global__ void turn(const double* rr, const double* next, const double* r, double* p,
                                size_t count) {
    size_t i = point();
    if (i < count) p[i] = r[i] + *next / *rr * p[i];
}

extern "C" __global__ void roll(double* rr, double* next, double* pq) {
    if (point() == 0) *rr = *next, *next = 0, *pq = 0;
}
