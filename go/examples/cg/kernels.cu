// One thread for each point of a slab, whose size is a multiple of the block's.

__device__ int point() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ void add(double* sum, double value) {
    for (int shift = 16; shift > 0; shift /= 2) value += __shfl_down_sync(~0u, value, shift);
    if (threadIdx.x % 32 == 0) atomicAdd(sum, value);
}

// `p` has `length` elements, and the slab starts at `offset` in it.
extern "C" __global__ void apply(const double* p, double* q, double* pq, int offset, int length, int side) {
    int i = point(), at = offset + i, col = at % side;
    double up = at >= side ? p[at - side] : 0, down = at + side < length ? p[at + side] : 0;
    double left = col > 0 ? p[at - 1] : 0, right = col + 1 < side ? p[at + 1] : 0;
    q[i] = 4 * p[at] - up - down - left - right;
    add(pq, p[at] * q[i]);
}

extern "C" __global__ void advance(const double* rr, const double* pq, const double* p, const double* q, double* x,
                                   double* r, double* next) {
    int i = point();
    double step = *rr / *pq;
    x[i] += step * p[i];
    r[i] -= step * q[i];
    add(next, r[i] * r[i]);
}

extern "C" __global__ void turn(const double* rr, const double* next, const double* r, double* p) {
    int i = point();
    p[i] = r[i] + *next / *rr * p[i];
}

extern "C" __global__ void roll(double* rr, double* next, double* pq) {
    *rr = *next;
    *next = *pq = 0;
}
