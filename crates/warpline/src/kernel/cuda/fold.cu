// Adds the partial sums of a kernel's blocks to a float of 4 or 8 bytes, in a fixed order. One block of 1024
// threads runs it.

extern "C" __global__ void fold(void* total, unsigned bytes, const double* partials, unsigned count) {
    __shared__ double of_warp[32];
    double sum = 0;
    for (unsigned i = threadIdx.x; i < count; i += blockDim.x) sum += partials[i];
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x > 0) return;
    for (int warp = 1; warp < 32; warp++) sum += of_warp[warp];
    if (bytes == 4) {
        *(float*)total = (float)(*(float*)total + sum);
    } else {
        *(double*)total += sum;
    }
}
