
// Factorisations of small matrices. Each has a block, whose lanes (threadIdx.x) go down the columns and whose
// warps (threadIdx.y) go across them.

#define OVER_LANES(i, first, end) for (int i = (first) + threadIdx.x; i < (end); i += WARP)
#define OVER_WARPS(j, first, end) for (int j = (first) + threadIdx.y; j < (end); j += blockDim.y)
#define OVER_THREADS(i, first, end) \
    for (int i = (first) + threadIdx.y * WARP + threadIdx.x; i < (end); i += blockDim.y * WARP)

// Where a block works: in its part of the workspace, or without one in shared memory.
struct Area {
    char* first;
    size_t step;

    __device__ T* start() const {
        extern __shared__ Wide shared[];
        return reinterpret_cast<T*>(first ? first + blockIdx.x * step : reinterpret_cast<char*>(shared));
    }
};

// An odd pitch keeps a row out of its own banks.
struct Matrix {
    T* first;
    int down, across;

    __device__ T& operator()(int row, int col) const { return first[row * down + col * across]; }
    __device__ Matrix t() const { return {first, across, down}; }
};

// Visits a matrix in the order of its memory. Returns whether all the results were finite.
template <class Visit> __device__ bool visit(const Stack<T>& a, Visit each) {
    int len = a.transposed ? a.cols : a.rows, all = a.rows * a.cols, is_finite = true;
#pragma unroll 4
    OVER_THREADS(at, 0, all) {
        T value = a.transposed ? each(at / len, at % len) : each(at % len, at / len);
        is_finite &= size(value) < INFINITE;
    }
    return __syncthreads_and(is_finite);
}

// A warp's substitution with one triangle.
__device__ void sweep(Matrix a, int n, bool lower, bool unit, T* x) {
    for (int step = 0; step < n; step++) {
        int k = lower ? step : n - 1 - step;
        __syncwarp();
        T solved = unit ? x[k] : x[k] / a(k, k);
        __syncwarp();
        OVER_LANES(i, lower ? k : 0, lower ? n : k + 1) x[i] = i == k ? solved : x[i] - a(i, k) * solved;
    }
    __syncwarp();
}

__device__ double sum_of_squares(const T* x, int n, double scale) {
    double sum = 0;
    OVER_LANES(i, 0, n) sum += squared(widen(x[i]) * scale);
    return warp_sum(sum);
}

// `lu` follows `factor/lu/small.rs`, whose struct this is.
struct Limits {
    double growth, condition, scale, least;

    __device__ bool is_in_range(double size) const { return size >= scale && size * scale < 1; }
};

// Scales each row. Returns whether all their scales are in range.
__device__ bool equilibrate(Matrix a, int n, Limits limits, double* scales) {
    bool is_clear = true;
    OVER_THREADS(i, 0, n) {
        double most = 0;
        for (int j = 0; j < n; j++) most = fmax(most, size(a(i, j)));
        double scale = scales[i] = scale_for(most);
        is_clear &= limits.is_in_range(scale);
        for (int j = 0; j < n && scale != 1; j++) {
            T value = scaled(a(i, j), scale);
            a(i, j) = size(value) == 0 && size(a(i, j)) != 0 ? narrow({limits.least, 0}) : value;
        }
    }
    return __syncthreads_and(is_clear);
}

// Returns the sign of the permutation, or 0 at a pivot of zero. `order` gets the origin of each row.
__device__ int eliminate(Matrix a, int n, double least, int* order) {
    int sign = 1;
    OVER_THREADS(i, 0, n) order[i] = i;
    for (int k = 0; k < n; k++) {
        double own = -1;
        int row = n;
        OVER_LANES(i, k, n) if (size(a(i, k)) > own) own = size(a(i, k)), row = i;
        double most = warp_max(own);
        row = over_warp(own == most ? row : n, [](int a, int b) { return min(a, b); });
        if (most < least) return 0;
        T pivot = a(row, k);
        __syncthreads();
        if (row != k) {
            sign = -sign;
            OVER_THREADS(j, 0, n) {
                T kept = a(k, j);
                a(k, j) = a(row, j), a(row, j) = kept;
            }
            if (threadIdx.x + threadIdx.y == 0) {
                int kept = order[k];
                order[k] = order[row], order[row] = kept;
            }
            __syncthreads();
        }
        OVER_THREADS(i, k + 1, n) a(i, k) = a(i, k) / pivot;
        __syncthreads();
        OVER_LANES(i, k + 1, n) {
            T multiplier = a(i, k);
#pragma unroll 4
            OVER_WARPS(j, k + 1, n) a(i, j) = a(i, j) - multiplier * a(k, j);
        }
        __syncthreads();
    }
    return sign;
}

// With a `log`, `x` gets the determinant's sign. Otherwise it gets the solution, or without a `b` the inverse.
extern "C" __global__ __launch_bounds__(512) void lu(Stack<T> from, Stack<T> b, Stack<T> x, Stack<Real> log_to,
                                                     Limits limits, Area area, int* verdicts) {
    int n = from.rows;
    Matrix a = {area.start(), 1, n | 1};
    T* vector = &a(0, n) + threadIdx.y * n;
    auto of_rows = reinterpret_cast<double*>((size_t(&a(0, n) + blockDim.y * n) + 7) / 8 * 8), of_cols = of_rows + n;
    auto order = reinterpret_cast<int*>(of_cols + n);
    int& verdict = verdicts[blockIdx.x];

    visit(from, [&](int i, int j) { return a(i, j) = from.get(i, j); });
    if (!equilibrate(a, n, limits, of_rows) || !equilibrate(a.t(), n, limits, of_cols)) return void(verdict = DOUBTFUL);
    double norm = 0, growth = 0;
    for (int j = 0; j < n && threadIdx.y == 0; j++) OVER_LANES(i, 0, n) norm += squared(widen(a(i, j)));
    int sign = eliminate(a, n, limits.least, order);
    if (threadIdx.y == 0) {
        for (int j = 0; j < n; j++) OVER_LANES(i, 0, j + 1) growth = fmax(growth, size(a(i, j)));
        growth = warp_max(growth), norm = fmax(sqrt(warp_sum(norm)), growth);
        if (growth > limits.growth) verdict = DOUBTFUL;
    }
    if (sign == 0 && (limits.condition < INFINITE || !log_to.first)) return void(verdict = DOUBTFUL);
    if (threadIdx.y == 0 && limits.condition < INFINITE) {
        OVER_LANES(i, 0, n) vector[i] = narrow({uneven_probe(i), 0});
        sweep(a, n, true, true, vector), sweep(a, n, false, false, vector);
        double first = sum_of_squares(vector, n, 1);
        OVER_LANES(i, 0, n) vector[i] = conjugate(vector[i]);
        sweep(a.t(), n, true, false, vector), sweep(a.t(), n, false, true, vector);
        if (!(norm * sqrt(sum_of_squares(vector, n, 1) / first) < limits.condition)) verdict = DOUBTFUL;
    }
    if (log_to.first) {
        if (threadIdx.x + threadIdx.y > 0) return;
        Wide product = {double(sign), 0};
        double sum = sign ? 0 : -INFINITE;
        for (int k = 0; k < n && sign; k++) {
            Wide pivot = widen(a(k, k));
            double magnitude = hypot(pivot.re, pivot.im), scale = of_rows[k] * of_cols[k], unscaled = magnitude / scale;
            product = product * Wide{pivot.re / magnitude, pivot.im / magnitude};
            sum += unscaled > 1e-300 ? log(unscaled) : log(magnitude) - log(scale);
        }
        x.at(0, 0) = narrow(sign ? product * rsqrt(squared(product)) : product), log_to.at(0, 0) = sum;
        return;
    }
    OVER_WARPS(j, 0, x.cols) {
        double given = 0, shift = 0, found = 0;
        OVER_LANES(i, 0, n) {
            vector[i] = b.first ? b.get(order[i], j) : narrow({order[i] == j ? 1.0 : 0.0, 0});
            given = fmax(given, size(vector[i])), shift = fmax(shift, size(vector[i]) * of_rows[order[i]]);
        }
        given = warp_max(given), shift = scale_for(warp_max(shift));
        OVER_LANES(i, 0, n) vector[i] = scaled(vector[i], of_rows[order[i]] * shift);
        sweep(a, n, true, true, vector), sweep(a, n, false, false, vector);
        OVER_LANES(i, 0, n) found = fmax(found, size(x.at(i, j) = scaled(vector[i], of_cols[i] / shift)));
        found = warp_max(found);
        if ((given != 0 && !(limits.is_in_range(given) && found >= limits.least)) || found == INFINITE) verdict = DOUBTFUL;
    }
}

extern "C" __global__ __launch_bounds__(512) void cholesky(Stack<T> from, Stack<T> to, Area area, int* verdicts) {
    int n = from.rows;
    Matrix a = {area.start(), 1, n | 1};
    if (!visit(from, [&](int i, int j) { return a(i, j) = i >= j ? from.get(i, j) : T{}; }))
        return void(verdicts[blockIdx.x] = NOT_DEFINITE);
    for (int k = 0; k < n; k++) {
        double pivot = widen(a(k, k)).re;
        if (!(pivot > 0)) return void(verdicts[blockIdx.x] = NOT_DEFINITE + k);
        T root = narrow({sqrt(pivot), 0});
        __syncthreads();
        OVER_THREADS(i, k, n) a(i, k) = i == k ? root : a(i, k) / root;
        __syncthreads();
        OVER_LANES(i, k + 1, n) OVER_WARPS(j, k + 1, i + 1) a(i, j) = a(i, j) - a(i, k) * conjugate(a(j, k));
        __syncthreads();
    }
    visit(to, [&](int i, int j) { return to.at(i, j) = a(i, j); });
}

// The reflector that takes a vector to `beta` times the first axis, given its first element and the squares of the
// others. `factor` turns those into the reflector's vector.
struct Reflector {
    double beta;
    Wide tau = {}, factor = {};

    __device__ Reflector(Wide alpha, double below) : beta(alpha.re) {
        if (below == 0 && alpha.im == 0) return;
        beta = -copysign(sqrt(squared(alpha) + below), alpha.re);
        tau = {1 - alpha.re / beta, -alpha.im / beta}, factor = Wide{1, 0} / Wide{alpha.re - beta, alpha.im};
    }
};

// The block replaces `x` by its image and the reflector's vector, and gets `tau`.
__device__ T make_reflector(T* x, int len) {
    double most = 0;
    OVER_LANES(i, 0, len) most = fmax(most, size(x[i]));
    double scale = scale_for(warp_max(most));
    Reflector made(widen(x[0]) * scale, sum_of_squares(x + 1, len - 1, scale));
    __syncthreads();
    OVER_THREADS(i, 0, len) x[i] = narrow(i == 0 ? Wide{made.beta / scale, 0} : widen(x[i]) * scale * made.factor);
    __syncthreads();
    return narrow(made.tau);
}

// A warp's `x -= tau v vᴴ x`, where `v` starts with a one that is not stored.
__device__ void reflect(const T* v, int len, T tau, T* x) {
    Wide sum = {};
    OVER_LANES(i, 0, len) sum = sum + widen(i == 0 ? x[0] : conjugate(v[i]) * x[i]);
    T factor = tau * narrow({warp_sum(sum.re), IS_COMPLEX ? warp_sum(sum.im) : 0});
    OVER_LANES(i, 0, len) x[i] = x[i] - (i == 0 ? factor : v[i] * factor);
    __syncwarp();
}

// It follows `factor/qr/householder.rs`. Without a `q`, its columns are 0.
extern "C" __global__ __launch_bounds__(512) void qr(Stack<T> from, Stack<T> r, Stack<T> q, Area area, int* verdicts) {
    int m = from.rows, n = from.cols, steps = min(m, n);
    Matrix a = {area.start(), 1, m | 1};
    T *vector = &a(0, n + threadIdx.y), *taus = &a(0, n + blockDim.y);
    if (!visit(from, [&](int i, int j) { return a(i, j) = from.get(i, j); })) return void(verdicts[blockIdx.x] = NOT_FINITE);
    for (int k = 0; k < steps; k++) {
        T tau = make_reflector(&a(k, k), m - k);
        if (threadIdx.x + threadIdx.y == 0) taus[k] = tau;
        OVER_WARPS(j, k + 1, n) reflect(&a(k, k), m - k, conjugate(tau), &a(k, j));
        __syncthreads();
    }
    if (!visit(r, [&](int i, int j) { return r.at(i, j) = i <= j ? a(i, j) : T{}; })) verdicts[blockIdx.x] = OVERFLOWS;
    OVER_WARPS(j, 0, q.cols) {
        OVER_LANES(i, 0, m) vector[i] = narrow({i == j ? 1.0 : 0.0, 0});
        __syncwarp();
        for (int k = min(j, steps - 1); k >= 0; k--) reflect(&a(k, k), m - k, taus[k], vector + k);
        OVER_LANES(i, 0, m) q.at(i, j) = vector[i];
    }
}
