// The kernels of LU. Each sum has a fixed order, so results are the same in every run.

constexpr int THREADS = 256, WARPS = THREADS / WARP;

template <class Combine> __device__ double over_block(double x, Combine combine) {
    __shared__ double by_warp[WARPS];
    for (int step = WARP / 2; step > 0; step /= 2) x = combine(x, __shfl_xor_sync(~0u, x, step));
    __syncthreads();
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = x;
    __syncthreads();
    x = by_warp[0];
    for (int warp = 1; warp < WARPS; warp++) x = combine(x, by_warp[warp]);
    return x;
}

__device__ double sum_over_block(double x) {
    return over_block(x, [](double a, double b) { return a + b; });
}

template <class T> __device__ double largest(const T* values, size_t len) {
    double most = 0;
#pragma unroll 8
    for (size_t at = threadIdx.x; at < len; at += THREADS) most = fmax(most, size_of(widen(values[at])));
    return over_block(most, [](double a, double b) { return fmax(a, b); });
}

struct Shape {
    size_t rows, cols, pitch;
};

// The two sides of a copy are indexed alike, and either may be stored as its transpose.
struct Copy {
    size_t rows, cols, from_pitch, to_pitch, from_transposed, to_transposed, conjugates;
};

__device__ size_t offset(size_t row, size_t col, size_t pitch, bool transposed) {
    return transposed ? row * pitch + col : col * pitch + row;
}

// A block of 32 by 8 threads for each square of 32. Without `scales`, the rows keep their size.
template <class T> __device__ void copy_scaled(const T* from, T* to, Copy copy, const double* scales) {
    __shared__ T square[WARP][WARP + 1];
    size_t down = (copy.rows + WARP - 1) / WARP, top = blockIdx.x % down * WARP, left = blockIdx.x / down * WARP;
#pragma unroll
    for (int line = threadIdx.y; line < WARP; line += WARPS) {
        int i = copy.from_transposed ? line : threadIdx.x, j = copy.from_transposed ? threadIdx.x : line;
        size_t row = top + i, col = left + j;
        if (row < copy.rows && col < copy.cols) square[j][i] = from[offset(row, col, copy.from_pitch, copy.from_transposed)];
    }
    __syncthreads();
#pragma unroll
    for (int line = threadIdx.y; line < WARP; line += WARPS) {
        int i = copy.to_transposed ? line : threadIdx.x, j = copy.to_transposed ? threadIdx.x : line;
        size_t row = top + i, col = left + j;
        if (row >= copy.rows || col >= copy.cols) continue;
        Wide value = widen(square[j][i]) * (scales ? scales[row] : 1);
        assign(to[offset(row, col, copy.to_pitch, copy.to_transposed)], {value.re, copy.conjugates ? -value.im : value.im});
    }
}

// The structs are those of `survey.rs`.
struct ColumnSurvey {
    double scale, squares, product[2];
};

struct RowSurvey {
    double largest, largest_scaled, product[2];
};

// A block for each column.
template <class T> __device__ void survey_columns(const T* a, Shape shape, ColumnSurvey* columns) {
    a += blockIdx.x * shape.pitch;
    double scale = scale_for(largest(a, shape.rows)), squares = 0, re = 0, im = 0;
#pragma unroll 8
    for (size_t row = threadIdx.x; row < shape.rows; row += THREADS) {
        Wide value = widen(a[row]) * scale;
        squares += value.re * value.re + value.im * value.im;
        re += value.re * probe(row), im -= value.im * probe(row);
    }
    ColumnSurvey found = {scale, sum_over_block(squares), {sum_over_block(re), sum_over_block(im)}};
    if (threadIdx.x == 0) columns[blockIdx.x] = found;
}

// Also scales the columns. A block takes 32 rows, and each warp a share of the columns.
template <class T> __device__ void survey_rows(T* a, Shape shape, const ColumnSurvey* __restrict__ columns, RowSurvey* rows) {
    constexpr int ROUND = 4;
    __shared__ RowSurvey by_warp[WARPS][WARP];
    size_t row = blockIdx.x * size_t(WARP) + threadIdx.x;
    RowSurvey found = {};
    for (size_t left = threadIdx.y * ROUND; left < shape.cols && row < shape.rows; left += WARPS * ROUND) {
        T values[ROUND];
#pragma unroll
        for (int k = 0; k < ROUND; k++) values[k] = a[min(left + k, shape.cols - 1) * shape.pitch + row];
#pragma unroll
        for (int k = 0; k < ROUND; k++) {
            if (left + k >= shape.cols) break;
            ColumnSurvey column = columns[left + k];
            Wide value = widen(values[k]), scaled = column.scale == 0 ? Wide{} : value * column.scale;
            found.largest = fmax(found.largest, size_of(value));
            found.largest_scaled = fmax(found.largest_scaled, size_of(scaled));
            found.product[0] += scaled.re * column.product[0] - scaled.im * column.product[1];
            found.product[1] += scaled.re * column.product[1] + scaled.im * column.product[0];
            assign(a[(left + k) * shape.pitch + row], scaled);
        }
    }
    by_warp[threadIdx.y][threadIdx.x] = found;
    __syncthreads();
    if (threadIdx.y > 0 || row >= shape.rows) return;
    for (int warp = 1; warp < WARPS; warp++) {
        RowSurvey other = by_warp[warp][threadIdx.x];
        found.largest = fmax(found.largest, other.largest);
        found.largest_scaled = fmax(found.largest_scaled, other.largest_scaled);
        found.product[0] += other.product[0], found.product[1] += other.product[1];
    }
    rows[row] = found;
}

// These two are those of `mod.rs`.
struct Move {
    unsigned to, from;
};

struct Pivot {
    double value[2], largest;
};

// A thread for each move, which traces its row back through cuSOLVER's swaps.
extern "C" __global__ void to_moves(const int* swaps, Shape shape, Move* moves) {
    extern __shared__ unsigned partners[];
    unsigned cols = shape.cols, index = blockIdx.x * blockDim.x + threadIdx.x;
    // After an overflow, cuSOLVER may name any row.
    for (unsigned col = threadIdx.x; col < cols; col += blockDim.x)
        partners[col] = min(unsigned(swaps[col]) - 1, unsigned(shape.rows) - 1);
    __syncthreads();
    if (index >= 2 * cols) return;
    unsigned to = index < cols ? index : partners[index - cols], from = to;
#pragma unroll 8
    for (unsigned col = cols; col-- > 0;) from = from == col ? partners[col] : from == partners[col] ? col : from;
    moves[index] = {to, from};
}

// A block for each column of a factored panel, whose diagonal starts at row `top`.
template <class T> __device__ void read_pivots(const T* a, size_t pitch, size_t top, const int* swaps, Pivot* pivots) {
    size_t col = blockIdx.x;
    double most = largest(a + col * pitch, top + col + 1);
    Wide value = widen(a[col * pitch + top + col]) * (swaps[col] == col + 1 ? 1 : -1);
    if (threadIdx.x == 0) pivots[col] = {{value.re, value.im}, most};
}

// A block for each column, with shared memory for one value a move.
template <class T> __device__ void permute(T* b, size_t pitch, const Move* __restrict__ moves, size_t count, int undoes) {
    extern __shared__ Wide shared[];
    T *kept = reinterpret_cast<T*>(shared), *column = b + blockIdx.x * pitch;
#pragma unroll 4
    for (size_t at = threadIdx.x; at < count; at += blockDim.x) kept[at] = column[undoes ? moves[at].to : moves[at].from];
    __syncthreads();
#pragma unroll 4
    for (size_t at = threadIdx.x; at < count; at += blockDim.x) column[undoes ? moves[at].from : moves[at].to] = kept[at];
}

#define KERNELS(T, NAME)                                                                                          \
    extern "C" __global__ void copy_scaled_##NAME(const T* from, T* to, Copy copy, const double* scales) {        \
        copy_scaled(from, to, copy, scales);                                                                      \
    }                                                                                                             \
    extern "C" __global__ void survey_columns_##NAME(const T* a, Shape shape, ColumnSurvey* columns) {            \
        survey_columns(a, shape, columns);                                                                        \
    }                                                                                                             \
    extern "C" __global__ void survey_rows_##NAME(T* a, Shape shape, ColumnSurvey* columns, RowSurvey* rows) {    \
        survey_rows(a, shape, columns, rows);                                                                     \
    }                                                                                                             \
    extern "C" __global__ void read_pivots_##NAME(const T* a, size_t pitch, size_t top, int* swaps, Pivot* to) {  \
        read_pivots(a, pitch, top, swaps, to);                                                                    \
    }                                                                                                             \
    extern "C" __global__ void permute_##NAME(T* b, size_t pitch, const Move* moves, size_t count, int undoes) {  \
        permute(b, pitch, moves, count, undoes);                                                                  \
    }

KERNELS(float, f32)
KERNELS(double, f64)
KERNELS(Complex<float>, c32)
KERNELS(Complex<double>, c64)

// Rounds real numbers, or the parts of complex ones. blockIdx.y is the column.
extern "C" __global__ void narrow(const double* __restrict__ from, Shape shape, float* to, size_t to_pitch) {
    size_t row = blockIdx.x * size_t(blockDim.x) + threadIdx.x;
    if (row < shape.rows) to[blockIdx.y * to_pitch + row] = from[blockIdx.y * shape.pitch + row];
}

// Writes each value, times `scale`, as two `f16` whose sum has 22 of its bits. The larger goes to `high` and to
// `again`, and the smaller to `low`. blockIdx.y is the column.
extern "C" __global__ void split(const float* __restrict__ from, Shape shape, float scale, unsigned short* low,
                                 unsigned short* high, unsigned short* again, size_t to_pitch) {
    size_t row = blockIdx.x * size_t(blockDim.x) + threadIdx.x, at = blockIdx.y * to_pitch + row;
    if (row >= shape.rows) return;
    float value = scale * from[blockIdx.y * shape.pitch + row], rounded;
    unsigned short larger, smaller;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(larger) : "f"(value));
    asm("cvt.f32.f16 %0, %1;" : "=f"(rounded) : "h"(larger));
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(smaller) : "f"(value - rounded));
    low[at] = smaller, high[at] = larger, again[at] = larger;
}
