// The twin of `Step::apply`, for one block.

struct Operand {
    unsigned* first;
    unsigned long long rows, cols, pitch;
    // 0 is absent, 1 is read, 2 is written and 3 is updated.
    unsigned long long mode;
};

struct Operands {
    Operand each[6];
};

__device__ unsigned mix(unsigned x) {
    x = (x ^ (x >> 16)) * 0x45d9f3bu;
    return x ^ (x >> 16);
}

__device__ void spin(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}

// Dawdles before it reads and before it writes, so that a missing wait shows either way.
extern "C" __global__ void step(
    Operands operands, unsigned salt, long long cycles, int* status, int code
) {
    __shared__ unsigned digest;
    if (threadIdx.x == 0) digest = salt;
    __syncthreads();
    for (int writing = 0; writing < 2; writing++) {
        spin(cycles);
        for (unsigned k = 0; k < 6; k++) {
            Operand operand = operands.each[k];
            if (writing ? operand.mode < 2 : operand.mode != 1) continue;
            for (unsigned i = threadIdx.x; i < operand.rows * operand.cols; i += blockDim.x) {
                unsigned* element =
                    operand.first + i / operand.rows * operand.pitch + i % operand.rows;
                unsigned position = mix(k << 16 | i);
                if (writing) {
                    *element = mix(digest + position + (operand.mode == 3 ? *element : 0u));
                } else {
                    atomicAdd(&digest, mix(*element + position));
                }
            }
        }
        __syncthreads();
    }
    if (status != nullptr && threadIdx.x == 0) *status = code;
}
