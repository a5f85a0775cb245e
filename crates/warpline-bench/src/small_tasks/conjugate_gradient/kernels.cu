// The first three kernels work on one slab of rows, with a thread for each point. The slab must be a
// whole number of blocks, and a block a whole number of warps.

__device__ unsigned point() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ double warp_sum(double value) {
    for (int lanes = 16; lanes > 0; lanes /= 2) value += __shfl_down_sync(~0u, value, lanes);
    return value;
}

// Adds every thread's value to `sum`, with one atomic addition for the block.
__device__ void accumulate(double* sum, double value) {
    __shared__ double of_warp[32];
    value = warp_sum(value);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    value = warp_sum(threadIdx.x < blockDim.x / 32 ? of_warp[threadIdx.x] : 0.0);
    if (threadIdx.x == 0) atomicAdd(sum, value);
}

// Sets q = Ap, and adds to p·q. `p` is the slab's halo of `len` points, in which it starts at `first`.
extern "C" __global__ void apply(const double* p, double* q, double* pq, size_t first, size_t len,
                                 size_t side) {
    size_t at = first + point(), col = at % side;
    double up = at >= side ? p[at - side] : 0.0, down = at + side < len ? p[at + side] : 0.0;
    double left = col > 0 ? p[at - 1] : 0.0, right = col + 1 < side ? p[at + 1] : 0.0;
    double centre = p[at], product = 4.0 * centre - up - down - left - right;
    q[point()] = product;
    accumulate(pq, centre * product);
}

// Steps x along p, and adds to the next r·r.
extern "C" __global__ void advance(const double* rr, const double* pq, const double* p,
                                   const double* q, double* x, double* r, double* next) {
    unsigned i = point();
    double step = *rr / *pq, residual = r[i] - step * q[i];
    x[i] += step * p[i];
    r[i] = residual;
    accumulate(next, residual * residual);
}

// Turns p to the next direction.
extern "C" __global__ void turn(const double* rr, const double* next, const double* r, double* p) {
    p[point()] = r[point()] + *next / *rr * p[point()];
}

// Makes the scalars ready for the next iteration.
extern "C" __global__ void roll(double* rr, double* next, double* pq) {
    if (point() > 0) return;
    *rr = *next;
    *next = *pq = 0.0;
}
