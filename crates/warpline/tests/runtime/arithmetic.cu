__device__ size_t thread_index() { return blockIdx.x * (size_t)blockDim.x + threadIdx.x; }

extern "C" __global__ void fill(unsigned* y, unsigned value, size_t n) {
    size_t i = thread_index();
    if (i < n) y[i] = value;
}

extern "C" __global__ void add(const unsigned* x, unsigned* y, size_t n) {
    size_t i = thread_index();
    if (i < n) y[i] += x[i];
}

extern "C" __global__ void increment(unsigned* y, size_t rows, size_t cols, size_t pitch) {
    size_t i = thread_index();
    if (i < rows * cols) y[i / rows * pitch + i % rows] += 1;
}

extern "C" __global__ void spin(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}

// Kills the context.
extern "C" __global__ void crash() { __trap(); }
