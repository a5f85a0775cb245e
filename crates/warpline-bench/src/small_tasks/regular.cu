// One warp each. Every step depends on the one before, so a wrong order shows in the result.

extern "C" __global__ void chain(unsigned* x, unsigned step) {
    x[threadIdx.x] = 3 * x[threadIdx.x] + step;
}

extern "C" __global__ void stencil(unsigned* x, const unsigned* left, const unsigned* middle,
                                   const unsigned* right) {
    unsigned i = threadIdx.x;
    x[i] = 3 * x[i] + 5 * left[i] + 7 * middle[i] + 11 * right[i] + 1;
}
