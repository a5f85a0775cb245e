// One element each. Every step depends on the one before, so a wrong order shows in the result.

__device__ bool is_first() { return blockIdx.x == 0 && threadIdx.x == 0; }

// The read comes before the pause and the write after it, so kernels that overlap go wrong.
extern "C" __global__ void mix(unsigned* x, const unsigned* y, unsigned number, unsigned cycles) {
    if (!is_first()) return;
    unsigned result = 3 * *(volatile unsigned*)x + 5 * *(const volatile unsigned*)y + number;
    for (long long start = clock64(); clock64() - start < cycles;) {}
    *(volatile unsigned*)x = result;
}

// Its arguments are too many to be kept inline.
struct Numbers {
    unsigned at[32];
};

extern "C" __global__ void flip(unsigned* x, const unsigned* y, Numbers numbers) {
    if (is_first()) *x = 7 * *x + (*y ^ numbers.at[31]);
}
