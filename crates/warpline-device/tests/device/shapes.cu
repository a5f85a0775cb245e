// Stores the shape of its own launch: the grid, and then the block.
extern "C" __global__ void shape(unsigned* out) {
    if (blockIdx.x + blockIdx.y + blockIdx.z + threadIdx.x + threadIdx.y + threadIdx.z > 0) return;
    out[0] = gridDim.x;
    out[1] = gridDim.y;
    out[2] = gridDim.z;
    out[3] = blockDim.x;
    out[4] = blockDim.y;
    out[5] = blockDim.z;
}

// One block reverses n values by way of dynamic shared memory.
extern "C" __global__ void reverse(unsigned* values, unsigned n) {
    extern __shared__ unsigned staged[];
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) staged[i] = values[i];
    __syncthreads();
    for (unsigned i = threadIdx.x; i < n; i += blockDim.x) values[i] = staged[n - 1 - i];
}
