
// The reduction of a Hermitian matrix to a real tridiagonal one, Qᴴ A Q. Step k makes the reflector of column k,
// stores it there as QR would one row further down, and subtracts v wᴴ + w vᴴ from the rest, where
// w = tau A v - |tau|² (vᴴ A v) v / 2.

// That of `tridiagonal.rs`. The last three have `a.rows` elements for each matrix.
struct Reduction {
    Stack<T> a;
    T* taus;
    double *diagonal, *beside;
};

// A block for each matrix, whose lower triangle is given. `w` has a vector for each.
extern "C" __global__ __launch_bounds__(512) void reduce_whole(Reduction to, T* w) {
    int n = to.a.rows;
    size_t first = blockIdx.x * size_t(n);
    Matrix a = {&to.a.at(0, 0), 1, int(to.a.pitch)};
    w += first;
    OVER_WARPS(j, 0, n) OVER_LANES(i, 0, j) a(i, j) = conjugate(a(j, i));
    __syncthreads();
    for (int k = 0; k < n; k++) {
        T *v = &a(0, k), tau = k + 1 < n ? make_reflector(v + k + 1, n - k - 1) : T{};
        if (threadIdx.x + threadIdx.y == 0) {
            to.taus[first + k] = tau, to.diagonal[first + k] = widen(v[k]).re;
            to.beside[first + k] = k + 1 < n ? widen(v[k + 1]).re : 0;
            if (k + 1 < n) v[k + 1] = narrow({1, 0});
        }
        __syncthreads();
        OVER_THREADS(i, k + 1, n) {
            T sum = {};
#pragma unroll 8
            for (int j = k + 1; j < n; j++) sum = sum + a(i, j) * v[j];
            w[i] = sum;
        }
        __syncthreads();
        double quadratic = 0;
        OVER_LANES(i, k + 1, n) quadratic += widen(conjugate(v[i]) * w[i]).re;
        quadratic = warp_sum(quadratic) * squared(widen(tau)) / 2;
        __syncthreads();
        OVER_THREADS(i, k + 1, n) w[i] = tau * w[i] - scaled(v[i], quadratic);
        __syncthreads();
        OVER_LANES(i, k + 1, n) {
            T of_v = v[i], of_w = w[i];
#pragma unroll 4
            OVER_WARPS(j, k + 1, n) a(i, j) = a(i, j) - (of_v * conjugate(w[j]) + of_w * conjugate(v[j]));
        }
        __syncthreads();
    }
}

// z = Q z, for the results of `reduce_whole`. A warp for each column.
extern "C" __global__ void transform_back(Reduction from, Stack<T> z) {
    int n = z.rows, j = blockIdx.y * blockDim.y + threadIdx.y;
    for (int k = n - 2; k >= 0 && j < n; k--)
        reflect(&from.a.at(k + 1, k), n - k - 1, from.taus[blockIdx.x * size_t(n) + k], &z.at(k + 1, j));
}

// One large matrix takes two kernels a step, of 32 by 8 threads a block. As in LAPACK, the steps of a panel leave
// the rest of the matrix alone, and keep their v and w as the columns of V and W. Reading that rest, for A v, is most
// of the time.
constexpr int WARPS = 8, TILE = 128, PANEL = 64;

// That of `tridiagonal.rs`.
struct Panel {
    // V and then W, with the matrix's pitch. `x` is the column whose reflector is next.
    T *vectors, *x;
    // A v has a term from each row of tiles. `projections` are Vᴴ v and Wᴴ v, and then the factor from x to v.
    T *terms, *projections;
    // The terms of |x|² from each block of `next_column`, and of vᴴ A v from each tile.
    double *squares, *quadratics;
};

__device__ double block_sum(double x) {
    __shared__ double by_warp[WARPS];
    x = warp_sum(x);
    __syncthreads();
    if (threadIdx.x == 0) by_warp[threadIdx.y] = x;
    __syncthreads();
    x = 0;
    for (int warp = 0; warp < WARPS; warp++) x += by_warp[warp];
    return x;
}

// If `done` is not negative, this finishes w of step k - 1, which has that place in its panel. Unless the panel is
// then full, it also brings column k up to date. Lane 0 of each block has row k, and the other lanes a row each.
extern "C" __global__ __launch_bounds__(WARP* WARPS) void next_column(Reduction to, Panel panel, int k, int done) {
    __shared__ T sums[2][WARPS][WARP];
    int n = to.a.rows, row = threadIdx.x == 0 ? k : k + blockIdx.x * (WARP - 1) + threadIdx.x, i = min(row, n - 1);
    size_t pitch = to.a.pitch;
    T *a = to.a.first, *v = panel.vectors, *w = v + PANEL * pitch, y = {}, x = {};
    T old = panel.x[i], factor = panel.projections[2 * PANEL], tau = to.taus[max(k - 1, 0)], own = a[k * pitch + i];
    int first = k / TILE, tiles = (n + TILE - 1) / TILE - first;
    double quadratic = 0;
    if (done >= 0) {
#pragma unroll 4
        OVER_THREADS(tile, 0, tiles * (tiles + 1) / 2) quadratic += panel.quadratics[tile];
#pragma unroll 8
        OVER_WARPS(tile, first, first + tiles) y = y + panel.terms[tile * pitch + i];
#pragma unroll 8
        OVER_WARPS(j, 0, done) {
            T of_v = v[j * pitch + i], of_w = w[j * pitch + i], by_v = panel.projections[j], by_w = panel.projections[PANEL + j];
            y = y - (of_v * by_w + of_w * by_v);
            x = x - (of_v * conjugate(w[j * pitch + k]) + of_w * conjugate(v[j * pitch + k]));
            if (threadIdx.x == 0) quadratic -= 2 * widen(conjugate(by_v) * by_w).re;
        }
    }
    sums[0][threadIdx.y][threadIdx.x] = y, sums[1][threadIdx.y][threadIdx.x] = x;
    quadratic = block_sum(quadratic);
    if (threadIdx.y > 0) return;
    for (int warp = 1; warp < WARPS; warp++) y = y + sums[0][warp][threadIdx.x], x = x + sums[1][warp][threadIdx.x];
    x = x + own;
    bool is_own = row < n && (threadIdx.x > 0 || blockIdx.x == 0);
    if (done >= 0) {
        T of_v = row == k ? narrow({1, 0}) : old * factor, of_w = tau * y - scaled(of_v, quadratic * squared(widen(tau)) / 2);
        Wide head = {__shfl_sync(~0u, widen(of_w).re, 0), __shfl_sync(~0u, widen(of_w).im, 0)};
        x = x - (of_v * narrow(conjugate(head)) + of_w);
        if (is_own) v[done * pitch + i] = a[(k - 1) * pitch + i] = of_v, w[done * pitch + i] = of_w;
    }
    if (done == PANEL - 1) return;
    if (is_own && row == k) to.diagonal[k] = widen(x).re, to.beside[k] = 0;
    if (is_own && row > k) panel.x[i] = x;
    double squares = warp_sum(is_own && row > k + 1 ? squared(widen(x)) : 0);
    if (threadIdx.x == 0) panel.squares[blockIdx.x] = squares;
}

// Makes the reflector of step k, before which its panel has `done`. The first blocks project it on a column of V or
// W each, and the others multiply it by a tile of the lower triangle and by that tile's adjoint.
extern "C" __global__ __launch_bounds__(WARP* WARPS) void multiply_rest(Reduction to, Panel panel, int k, int done) {
    constexpr int ROWS = TILE / WARP, COLS = TILE / WARPS;
    __shared__ T down[TILE], across[TILE], by_column[TILE], by_row[WARPS][TILE];
    int n = to.a.rows, thread = threadIdx.y * WARP + threadIdx.x;
    size_t pitch = to.a.pitch;
    double below = 0;
    Wide alpha = widen(panel.x[k + 1]);
    OVER_THREADS(block, 0, (n - k - 2) / (WARP - 1) + 1) below += panel.squares[block];
    below = block_sum(below);
    // The matrix has a size of about 1, so a column whose squares could underflow is far below its rounding.
    Reflector made = below + squared(alpha) > 1e-60 ? Reflector(alpha, below) : Reflector({alpha.re, 0}, 0);
    T factor = narrow(made.factor);
    auto v = [&](int i) { return i <= k || i >= n ? T{} : i == k + 1 ? narrow({1, 0}) : panel.x[i] * factor; };
    if (blockIdx.x + thread == 0) to.taus[k] = narrow(made.tau), to.beside[k] = made.beta, panel.projections[2 * PANEL] = factor;

    if (blockIdx.x < 2 * done) {
        int j = blockIdx.x % 2 * PANEL + blockIdx.x / 2;
        Wide sum = {};
#pragma unroll 8
        OVER_THREADS(i, k + 1, n) sum = sum + widen(conjugate(panel.vectors[j * pitch + i]) * v(i));
        T projection = narrow({block_sum(sum.re), IS_COMPLEX ? block_sum(sum.im) : 0});
        if (thread == 0) panel.projections[j] = projection;
        return;
    }
    // Every other step goes backwards, and so starts with the tiles that are still in the cache.
    int index = k % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x - 2 * done, line = (sqrt(8.0 * index + 1) - 1) / 2;
    int top = ((k + 1) / TILE + line) * TILE, left = ((k + 1) / TILE + index - line * (line + 1) / 2) * TILE;
    (thread < TILE ? down : across)[thread % TILE] = v((thread < TILE ? top : left) + thread % TILE);
    __syncthreads();
    T sums[ROWS] = {}, of_rows[ROWS];
    for (int r = 0; r < ROWS; r++) of_rows[r] = down[r * WARP + threadIdx.x];
    constexpr int ROUND = 4;
#pragma unroll 1
    for (int start = threadIdx.y * COLS; start < (threadIdx.y + 1) * COLS; start += ROUND) {
        T values[ROUND][ROWS];
#pragma unroll
        for (int c = 0; c < ROUND; c++)
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                int i = top + r * WARP + threadIdx.x, j = left + start + c;
                values[c][r] = i < n && i >= j && j > k ? to.a.first[j * pitch + i] : T{};
            }
#pragma unroll
        for (int c = 0; c < ROUND; c++) {
            T sum = {};
#pragma unroll
            for (int r = 0; r < ROWS; r++) {
                sums[r] = sums[r] + values[c][r] * across[start + c];
                if (top + r * WARP + threadIdx.x != left + start + c) sum = sum + conjugate(values[c][r]) * of_rows[r];
            }
            sum = narrow({warp_sum(widen(sum).re), IS_COMPLEX ? warp_sum(widen(sum).im) : 0});
            if (threadIdx.x == 0) by_column[start + c] = sum;
        }
    }
    for (int r = 0; r < ROWS; r++) by_row[threadIdx.y][r * WARP + threadIdx.x] = sums[r];
    __syncthreads();
    T term = thread < TILE ? (top == left ? by_column[thread] : T{}) : by_column[thread - TILE];
    for (int warp = 0; warp < WARPS && thread < TILE; warp++) term = term + by_row[warp][thread];
    int i = (thread < TILE ? top : left) + thread % TILE;
    bool counts = i < n && (thread < TILE || top != left);
    if (counts) panel.terms[(thread < TILE ? left : top) / TILE * pitch + i] = term;
    double quadratic = block_sum(counts ? widen(conjugate((thread < TILE ? down : across)[thread % TILE]) * term).re : 0);
    if (thread == 0) panel.quadratics[index] = quadratic;
}
