__device__ size_t thread_index() { return blockIdx.x * (size_t)blockDim.x + threadIdx.x; }

extern "C" __global__ void mix(unsigned factor, const unsigned* x, unsigned* y, size_t n) {
    size_t i = thread_index();
    if (i < n) y[i] = factor * y[i] + x[i];
}

extern "C" __global__ void mix_each(unsigned factor, const unsigned* const* xs, unsigned* const* ys,
                                    size_t n, size_t tasks) {
    size_t task = thread_index() / n, i = thread_index() % n;
    if (task < tasks) ys[task][i] = factor * ys[task][i] + xs[task][i];
}

extern "C" __global__ void bump_each(unsigned* const* ys, size_t rows, size_t cols, size_t pitch,
                                     size_t tasks) {
    size_t task = thread_index() / (rows * cols), i = thread_index() % (rows * cols);
    if (task < tasks) ys[task][i / rows * pitch + i % rows] += 1;
}

extern "C" __global__ void lower(const unsigned* x, unsigned* y, size_t n) {
    size_t i = thread_index();
    if (i < n) y[i] = min(y[i], x[i]);
}

extern "C" __global__ void raise_by(float amount, float* y, size_t n) {
    size_t i = thread_index();
    if (i < n) y[i] += amount * (float)(i + 1);
}
