// Three ways to update a vector of 32 from another, in any launch shape. None forgets the old value,
// so a wrong order shows in the result.

extern "C" __global__ void mix_sum(unsigned* x, const unsigned* y, unsigned step) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 32) x[i] = 3 * x[i] + 5 * y[i] + step;
}

extern "C" __global__ void mix_xor(unsigned* x, const unsigned* y, unsigned step) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 32) x[i] = 7 * x[i] + (y[i] ^ step);
}

extern "C" __global__ void mix_shift(unsigned* x, const unsigned* y, unsigned step) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 32) x[i] = 11 * x[i] + (y[i] >> 3) + step;
}
