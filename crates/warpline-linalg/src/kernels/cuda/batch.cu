// The batched tile operations that cuBLAS lacks.
//
// blockIdx.y is the task, and blockIdx.x a square of its result. Each of a block's 8 by 8 threads
// takes every eighth row and column of the square.

constexpr int BLOCK = 32, THREADS = 8, EACH = BLOCK / THREADS, DEPTH = 16;

template <class T> struct Tiles {
    const T* input;
    T* output;
};

struct Strides {
    size_t row, col;
    __device__ size_t operator()(size_t i, size_t j) const { return i * row + j * col; }
};

struct Corner {
    size_t row, col;
};

__device__ Corner corner_of_square(size_t rows) {
    unsigned down = (rows + BLOCK - 1) / BLOCK;
    return {size_t(blockIdx.x % down) * BLOCK, size_t(blockIdx.x / down) * BLOCK};
}

// b = a, or b += a.
template <class T>
__device__ void add(Tiles<T> tiles, Strides a, Strides b, size_t rows, size_t cols, bool accumulate) {
    Corner corner = corner_of_square(rows);
    for (size_t j = corner.col + threadIdx.y; j < min(cols, corner.col + BLOCK); j += THREADS)
        for (size_t i = corner.row + threadIdx.x; i < min(rows, corner.row + BLOCK); i += THREADS) {
            T value = tiles.input[a(i, j)];
            tiles.output[b(i, j)] = accumulate ? tiles.output[b(i, j)] + value : value;
        }
}

// c -= a a', in the lower triangle.
template <class T> __device__ void syrk(Tiles<T> tiles, Strides a, Strides c, size_t n, size_t depth) {
    __shared__ T left[DEPTH][BLOCK], right[DEPTH][BLOCK];
    Corner corner = corner_of_square(n);
    if (corner.row < corner.col) return;

    auto element = [&](size_t i, size_t k) { return i < n && k < depth ? tiles.input[a(i, k)] : 0; };
    int thread = threadIdx.y * THREADS + threadIdx.x;
    T sums[EACH][EACH] = {};
    for (size_t first = 0; first < depth; first += DEPTH) {
#pragma unroll
        for (int done = 0; done < DEPTH * BLOCK; done += THREADS * THREADS) {
            int k = (done + thread) / BLOCK, i = thread % BLOCK;
            left[k][i] = element(corner.row + i, first + k);
            right[k][i] = element(corner.col + i, first + k);
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < DEPTH; k++)
            for (int j = 0; j < EACH; j++)
                for (int i = 0; i < EACH; i++)
                    sums[j][i] += left[k][i * THREADS + threadIdx.x] * right[k][j * THREADS + threadIdx.y];
        __syncthreads();
    }
#pragma unroll
    for (int j = 0; j < EACH; j++)
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            size_t row = corner.row + i * THREADS + threadIdx.x;
            size_t col = corner.col + j * THREADS + threadIdx.y;
            if (row < n && col <= row) tiles.output[c(row, col)] -= sums[j][i];
        }
}

#define KERNELS(T, NAME)                                                                  \
    extern "C" __global__ void add_batched_##NAME(                                        \
        const Tiles<T>* tasks, Strides a, Strides b, size_t rows, size_t cols,            \
        int accumulate) {                                                                 \
        add(tasks[blockIdx.y], a, b, rows, cols, accumulate);                             \
    }                                                                                     \
    extern "C" __global__ void syrk_batched_##NAME(                                       \
        const Tiles<T>* tasks, Strides a, Strides c, size_t n, size_t depth) {            \
        syrk(tasks[blockIdx.y], a, c, n, depth);                                          \
    }

KERNELS(float, f32)
KERNELS(double, f64)
