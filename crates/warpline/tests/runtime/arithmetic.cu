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

extern "C" __global__ void is_below(const unsigned* x, unsigned limit, unsigned* flag) {
    if (thread_index() == 0) *flag = *x < limit;
}

extern "C" __global__ void spin(long long cycles) {
    long long start = clock64();
    while (clock64() - start < cycles) {}
}

// Kills the context.
extern "C" __global__ void crash() { __trap(); }

struct Span {
    long long offset;
    unsigned long long bytes;
};

// These two take one thread for each tensor of a collection.
extern "C" __global__ void sum_each(const Span* table, unsigned* sums, size_t n) {
    size_t i = thread_index();
    if (i >= n) return;
    const unsigned* x = (const unsigned*)((size_t)table + table[i].offset);
    sums[i] = 0;
    for (size_t k = 0; k < table[i].bytes / 4; k++) sums[i] += x[k];
}

extern "C" __global__ void increment_each(const Span* table, size_t n) {
    size_t i = thread_index();
    if (i >= n) return;
    unsigned* y = (unsigned*)((size_t)table + table[i].offset);
    for (size_t k = 0; k < table[i].bytes / 4; k++) y[k] += 1;
}
