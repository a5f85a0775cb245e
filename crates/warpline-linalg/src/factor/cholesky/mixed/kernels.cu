// The kernels of mixed precision. Each sum has a fixed order, so results are the same in every run.

constexpr int WARP = 32, THREADS = 256, WARPS = THREADS / WARP;

// Vectors go in pairs, whose elements alternate in memory.
template <class T> struct alignas(2 * sizeof(T)) Pair {
    T first, second;
    __device__ void add(Pair x, T factor = 1) {
        first += factor * x.first;
        second += factor * x.second;
    }
    __device__ void take(Pair x, bool subtracts) {
        if (subtracts) add(x, -1);
        else *this = x;
    }
};

// A tile of a lower triangle, and the row and the column at which it starts.
template <class T> struct Tile {
    const T* values;
    size_t pitch, row, col, rows, cols;
};

template <class T> __device__ Pair<T> sum_over_warp(Pair<T> x) {
    for (int step = WARP / 2; step > 0; step /= 2)
        x.add({__shfl_xor_sync(~0u, x.first, step), __shfl_xor_sync(~0u, x.second, step)});
    return x;
}

template <class T> __device__ Pair<T> sum_over_block(Pair<T> x) {
    __shared__ Pair<T> by_warp[WARPS];
    x = sum_over_warp(x);
    __syncthreads();
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = x;
    __syncthreads();
    Pair<T> sum = {};
    for (int warp = 0; warp < WARPS; warp++) sum.add(by_warp[warp]);
    return sum;
}

struct Sizes {
    size_t rows, source_pitch, demoted_pitch;
};

struct Flags {
    int is_diagonal, accumulate;
};

// A block for each column. `down` ends with the least of all scales.
extern "C" __global__ void demote(const double* __restrict__ source, float* __restrict__ demoted,
                                  Sizes sizes, const double* down, const double* across,
                                  double* squares, Flags flags) {
    size_t col = blockIdx.x;
    double scale = across[col], min_scale = down[sizes.rows];
    source += col * sizes.source_pitch;
    demoted += col * sizes.demoted_pitch;
    Pair<double> sums = {};
#pragma unroll 4
    for (size_t row = threadIdx.x; row < sizes.rows; row += THREADS) {
        double value = flags.is_diagonal && row < col ? 0 : source[row];
        double scaled = value * down[row] * scale, plain = value * min_scale * min_scale;
        demoted[row] = scaled + (flags.accumulate ? demoted[row] : 0);
        sums.add({scaled * scaled, plain * plain}, flags.is_diagonal && row == col ? 1 : 2);
    }
    sums = sum_over_block(sums);
    if (threadIdx.x == 0) squares[2 * col] = sums.first, squares[2 * col + 1] = sums.second;
}

// y = A x, or y -= A x, for the tile blockIdx.y. A block takes a band of its rows, and each warp a
// share of the columns. A thread starts all the loads of a round before it uses one.
constexpr int BAND_EACH = 2, BAND = BAND_EACH * WARP, BAND_ROUND = 8;

extern "C" __global__ void __launch_bounds__(WARP * WARP)
    gemv(const Tile<float>* tiles, const Pair<float>* __restrict__ x, Pair<float>* y, int subtracts) {
    __shared__ Pair<float> by_warp[WARP][BAND + 1];
    Tile<float> tile = tiles[blockIdx.y];
    int lane = threadIdx.x, warp = threadIdx.y, top = blockIdx.x * BAND;
    int rows = tile.rows, cols = tile.cols;
    Pair<float> sums[BAND_EACH] = {};
    for (int left = warp * BAND_ROUND; left < cols; left += WARP * BAND_ROUND) {
        float values[BAND_ROUND][BAND_EACH];
#pragma unroll
        for (int j = 0; j < BAND_ROUND; j++)
#pragma unroll
            for (int i = 0; i < BAND_EACH; i++) {
                int row = top + i * WARP + lane, col = left + j;
                values[j][i] = row < rows && col < cols ? __ldg(tile.values + col * tile.pitch + row) : 0;
            }
#pragma unroll
        for (int j = 0; j < BAND_ROUND; j++) {
            Pair<float> above = x[tile.col + min(left + j, cols - 1)];
#pragma unroll
            for (int i = 0; i < BAND_EACH; i++) sums[i].add(above, values[j][i]);
        }
    }
#pragma unroll
    for (int i = 0; i < BAND_EACH; i++) by_warp[warp][i * WARP + lane] = sums[i];
    __syncthreads();
    for (int row = warp; row < BAND && top + row < rows; row += WARP) {
        Pair<float> sum = sum_over_warp(by_warp[lane][row]);
        if (lane == 0) y[tile.row + top + row].take(sum, subtracts);
    }
}

// y = A' x, or y -= A' x, for `count` tiles of one column. A block takes a strip of their columns.
constexpr int STRIP = 2, STRIP_ROUND = 8;

extern "C" __global__ void gemv_transposed(const Tile<float>* tiles, size_t count,
                                            const Pair<float>* __restrict__ x, Pair<float>* y,
                                            int subtracts) {
    int left = blockIdx.x * STRIP, cols = tiles->cols;
    Pair<float> sums[STRIP] = {};
    for (size_t index = 0; index < count; index++) {
        Tile<float> tile = tiles[index];
        for (int top = threadIdx.x, rows = tile.rows; top < rows; top += STRIP_ROUND * THREADS) {
            float values[STRIP_ROUND][STRIP];
#pragma unroll
            for (int i = 0; i < STRIP_ROUND; i++)
#pragma unroll
                for (int j = 0; j < STRIP; j++) {
                    int row = top + i * THREADS, col = left + j;
                    values[i][j] = row < rows && col < cols ? __ldg(tile.values + col * tile.pitch + row) : 0;
                }
#pragma unroll
            for (int i = 0; i < STRIP_ROUND; i++) {
                Pair<float> beside = x[tile.row + min(top + i * THREADS, rows - 1)];
#pragma unroll
                for (int j = 0; j < STRIP; j++) sums[j].add(beside, values[i][j]);
            }
        }
    }
#pragma unroll
    for (int j = 0; j < STRIP; j++) {
        Pair<float> sum = sum_over_block(sums[j]);
        if (threadIdx.x == 0 && left + j < cols) y[tiles->col + left + j].take(sum, subtracts);
    }
}

// The product with a symmetric matrix reads each element of its lower triangle once, for its own
// row and for that of its mirror image. A block takes a patch of the tile blockIdx.z, and leaves its
// sums in lines of `size` pairs: a tile has one for each column of patches, then one for each row.
constexpr int PATCH_ROWS = 256, PATCH_COLS = 512, EACH = PATCH_ROWS / WARP;

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    symmetric_parts(const Tile<double>* tiles, size_t size, const Pair<double>* __restrict__ x,
                    Pair<double>* __restrict__ parts) {
    __shared__ Pair<double> by_warp[WARPS][PATCH_ROWS];
    Tile<double> tile = tiles[blockIdx.z];
    parts += blockIdx.z * size_t(gridDim.x + gridDim.y) * size;
    int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, rows = tile.rows;
    int top = blockIdx.x * PATCH_ROWS + lane, left = blockIdx.y * PATCH_COLS;
    int right = min(left + PATCH_COLS, int(tile.cols));
    bool is_diagonal = tile.row == tile.col;

    Pair<double> beside[EACH], sums[EACH] = {};
#pragma unroll
    for (int k = 0; k < EACH; k++)
        beside[k] = top + k * WARP < rows ? x[tile.row + top + k * WARP] : Pair<double>{};
    for (int col = left + warp; col < right; col += WARPS) {
        int diagonal = is_diagonal ? col : -1;
        const double* column = tile.values + col * tile.pitch + top;
        double values[EACH];
#pragma unroll
        for (int k = 0; k < EACH; k++)
            values[k] = top + k * WARP < rows && top + k * WARP >= diagonal ? __ldg(column + k * WARP) : 0;
        Pair<double> above = x[tile.col + col], mirrored = {};
#pragma unroll
        for (int k = 0; k < EACH; k++) {
            sums[k].add(above, values[k]);
            mirrored.add(beside[k], top + k * WARP == diagonal ? 0 : values[k]);
        }
        mirrored = sum_over_warp(mirrored);
        if (lane == 0) parts[(gridDim.y + blockIdx.x) * size + col] = mirrored;
    }
#pragma unroll
    for (int k = 0; k < EACH; k++) by_warp[warp][lane + k * WARP] = sums[k];
    __syncthreads();
    Pair<double> sum = {};
    for (int other = 0; other < WARPS; other++) sum.add(by_warp[other][threadIdx.x]);
    int row = blockIdx.x * PATCH_ROWS + threadIdx.x;
    if (row < rows) parts[blockIdx.y * size + row] = sum;
}

// Adds up those lines. The tiles are numbered down each column of the triangle in turn.
extern "C" __global__ void symmetric_sum(const Pair<double>* __restrict__ parts, size_t size, size_t n,
                                         Pair<double>* y) {
    size_t row = blockIdx.x * size_t(blockDim.x) + threadIdx.x, own = row / size;
    if (row >= n) return;
    size_t count = (n + size - 1) / size;
    int down = (size + PATCH_ROWS - 1) / PATCH_ROWS, across = (size + PATCH_COLS - 1) / PATCH_COLS;
    Pair<double> sum = {};
    auto add = [&](size_t i, size_t j, int first, int lines) {
        size_t tile = j * (2 * count - j - 1) / 2 + i;
#pragma unroll 4
        for (int line = first; line < first + lines; line++)
            sum.add(parts[(tile * (down + across) + line) * size + row % size]);
    };
    for (size_t j = 0; j <= own; j++) add(own, j, 0, across);
    for (size_t i = own; i < count; i++) add(i, own, across, down);
    y[row] = sum;
}
