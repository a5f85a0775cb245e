// The baselines. They know their sizes, check no bounds, and move 16 bytes at a time where that is faster.

extern "C" __global__ void axpy(float a, const float4* __restrict__ x, float4* __restrict__ y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 from = x[i], to = y[i];
    y[i] = {to.x + a * from.x, to.y + a * from.y, to.z + a * from.z, to.w + a * from.w};
}

const int SIDE = 512, PLANE = SIDE * SIDE;

__device__ float weigh(float centre, float around) { return 0.25f * centre + 0.125f * around; }

// A block has 256 threads. Each marches through this many planes, and keeps three of them in registers.
const int DEPTH = 16;

// A block is 64 by 4 points.
extern "C" __global__ void stencil(const float* __restrict__ u, float* __restrict__ next) {
    int x = blockIdx.x % 8 * 64 + threadIdx.x % 64, y = blockIdx.x / 8 % 128 * 4 + threadIdx.x / 64;
    int first = max(1, (int)blockIdx.x / 1024 * DEPTH), end = min(SIDE - 1, (int)(blockIdx.x / 1024 + 1) * DEPTH);
    if (x == 0 || x == SIDE - 1 || y == 0 || y == SIDE - 1) return;
    int at = first * PLANE + y * SIDE + x;
    float below = u[at - PLANE], centre = u[at];
#pragma unroll 4
    for (int z = first; z < end; z++, at += PLANE) {
        float above = u[at + PLANE];
        next[at] = weigh(centre, u[at - 1] + u[at + 1] + u[at - SIDE] + u[at + SIDE] + below + above);
        below = centre, centre = above;
    }
}

// A thread has four points, and a block two rows. It writes the zeros at a row's ends too.
extern "C" __global__ void stencil_by_fours(const float4* __restrict__ u, float4* __restrict__ next) {
    const int ROW = SIDE / 4, STEP = PLANE / 4;
    int x = threadIdx.x % ROW, y = blockIdx.x % 256 * 2 + threadIdx.x / ROW;
    int first = max(1, (int)blockIdx.x / 256 * DEPTH), end = min(SIDE - 1, (int)(blockIdx.x / 256 + 1) * DEPTH);
    if (y == 0 || y == SIDE - 1) return;
    int at = first * STEP + y * ROW + x;
    float4 below = u[at - STEP], c = u[at];
#pragma unroll 4
    for (int z = first; z < end; z++, at += STEP) {
        float4 above = u[at + STEP], north = u[at - ROW], south = u[at + ROW];
        float left = u[at - 1].w, right = u[at + 1].x;
        next[at] = {x == 0 ? 0 : weigh(c.x, left + c.y + north.x + south.x + below.x + above.x),
                    weigh(c.y, c.x + c.z + north.y + south.y + below.y + above.y),
                    weigh(c.z, c.y + c.w + north.z + south.z + below.z + above.z),
                    x == ROW - 1 ? 0 : weigh(c.w, c.z + right + north.w + south.w + below.w + above.w)};
        below = c, c = above;
    }
}
