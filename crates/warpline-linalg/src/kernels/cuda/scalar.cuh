// The element types, for the sources that this is put in front of.

constexpr int WARP = 32;
#define INFINITE __longlong_as_double(0x7ff0000000000000ll)

template <class R> struct alignas(2 * sizeof(R)) Complex {
    R re, im;
};
using Wide = Complex<double>;

template <class R> __device__ Wide widen(R x) { return {x, 0}; }
template <class R> __device__ Wide widen(Complex<R> x) { return {x.re, x.im}; }
template <class R> __device__ void assign(R& to, Wide x) { to = x.re; }
template <class R> __device__ void assign(Complex<R>& to, Wide x) { to = {R(x.re), R(x.im)}; }
__device__ Wide operator*(Wide x, double factor) { return {x.re * factor, x.im * factor}; }

// The magnitude of the larger part. NaN counts as infinite.
__device__ double size_of(Wide x) { return x.re == x.re && x.im == x.im ? fmax(fabs(x.re), fabs(x.im)) : INFINITE; }

// These three have twins in `norms.rs`.
__device__ double scale_for(double size) {
    long long exponent = min(max(__double_as_longlong(size) >> 52, 1ll), 2045ll);
    return size == 0 ? 1 : size == INFINITE ? 0 : __longlong_as_double((2046 - exponent) << 52);
}

__device__ double probe(size_t row) { return unsigned(row * row) * 0x9e3779b9u >> 31 ? 3 : -1; }
__device__ double uneven_probe(size_t row) { return probe(row) + 1.0 / (row + 3); }
