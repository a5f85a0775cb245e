// Copies and checks of stacks whose elements are `T`, with parts of the type `Real`.

constexpr bool IS_COMPLEX = sizeof(T) > sizeof(Real);
constexpr double EPSILON = sizeof(Real) == sizeof(float) ? 0x1p-23 : 0x1p-52;

template <class R> __device__ Complex<R> operator+(Complex<R> a, Complex<R> b) { return {a.re + b.re, a.im + b.im}; }
template <class R> __device__ Complex<R> operator-(Complex<R> a, Complex<R> b) { return {a.re - b.re, a.im - b.im}; }
template <class R> __device__ Complex<R> operator*(Complex<R> a, Complex<R> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
template <class R> __device__ R conjugate(R x) { return x; }
template <class R> __device__ Complex<R> conjugate(Complex<R> x) { return {x.re, -x.im}; }

__device__ T narrow(Wide x) {
    T to;
    assign(to, x);
    return to;
}
__device__ T scaled(T x, double factor) { return narrow(widen(x) * factor); }
__device__ double size(T x) { return size_of(widen(x)); }
__device__ double squared(Wide x) { return x.re * x.re + x.im * x.im; }

template <class R> __device__ Complex<R> operator/(Complex<R> a, Complex<R> b) {
    double scale = scale_for(size_of(widen(b)));
    Wide divisor = widen(b) * scale, product = widen(a) * conjugate(divisor);
    return {R(product.re / squared(divisor) * scale), R(product.im / squared(divisor) * scale)};
}

template <class V, class Combine> __device__ V over_warp(V x, Combine combine) {
    for (int step = WARP / 2; step > 0; step /= 2) x = combine(x, __shfl_xor_sync(~0u, x, step));
    return x;
}
__device__ double warp_sum(double x) {
    return over_warp(x, [](double a, double b) { return a + b; });
}
__device__ double warp_max(double x) {
    return over_warp(x, [](double a, double b) { return fmax(a, b); });
}

// These are those of `batch.rs`, `copy.rs` and `device.rs`.
enum Verdict { DONE, DOUBTFUL, NOT_FINITE, OVERFLOWS, ASYMMETRIC, NO_CONVERGENCE, NOT_DEFINITE };
enum Kind : long long { ALL, UPPER, LOWER, HERMITIAN, MEAN, ONES };

struct Part {
    Kind kind;
    long long top;
};

struct Survey {
    double largest, asymmetry;
};

// Its matrix is that of blockIdx.x.
template <class E> struct Stack {
    E* first;
    size_t count, rows, cols, pitch, step;
    unsigned transposed, conjugated;

    __device__ E& at(size_t row, size_t col) const {
        return first[blockIdx.x * step + (transposed ? row * pitch + col : col * pitch + row)];
    }
    __device__ E get(size_t row, size_t col) const { return conjugated ? conjugate(at(row, col)) : at(row, col); }
};

// The order of sizes is that of their bits.
__device__ void raise_to(double* size, double other) {
    other = warp_max(other);
    if ((threadIdx.y * blockDim.x + threadIdx.x) % WARP == 0 && other > 0)
        atomicMax(reinterpret_cast<long long*>(size), __double_as_longlong(other));
}

// The blocks of a matrix take its squares in turn.
extern "C" __global__ void copy(Stack<T> from, Stack<T> to, Part part, Survey* raised, const Survey* scaling) {
    size_t side = blockDim.x, down = (to.rows + side - 1) / side, across = (to.cols + side - 1) / side;
    double scale = scaling ? scale_for(scaling[blockIdx.x].largest) : 1;
    Survey found = {};
    for (size_t square = blockIdx.y; square < down * across; square += gridDim.y) {
        long long row = square % down * side + (to.transposed ? threadIdx.y : threadIdx.x);
        long long col = square / down * side + (to.transposed ? threadIdx.x : threadIdx.y);
        if (row >= to.rows || col >= to.cols) continue;
        Wide value = {part.kind == ONES && row == col + part.top ? 1.0 : 0.0, 0};
        if (part.kind == UPPER ? row <= col + part.top : part.kind == ALL || (part.kind != ONES && row >= col))
            value = widen(from.get(row, col));
        if (part.kind == MEAN && row >= col) {
            Wide difference = conjugate(widen(from.get(col, row))) - value;
            found.asymmetry = fmax(found.asymmetry, size_of(difference));
            value = value + difference * 0.5;
        }
        if ((part.kind == HERMITIAN || part.kind == MEAN) && row == col) value.im = 0;
        found.largest = fmax(found.largest, size_of(value));
        to.at(row, col) = narrow(size_of(value) == INFINITE ? Wide{} : value * scale);
    }
    if (raised) raise_to(&raised[blockIdx.x].largest, found.largest), raise_to(&raised[blockIdx.x].asymmetry, found.asymmetry);
}
