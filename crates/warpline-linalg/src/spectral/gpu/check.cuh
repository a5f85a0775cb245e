
// The checks of a decomposition. Each has a warp for each matrix.

// The columns of `probes`, as in `svd.rs`.
enum Probe { X, SX, VX, UX, VVX, UUX, AVX, USX };

extern "C" __global__ void make_probes(Stack<T> probes, const Real* values, size_t len) {
    OVER_LANES(i, 0, probes.rows) {
        double x = uneven_probe(i);
        probes.at(i, X) = narrow({x, 0}), probes.at(i, SX) = narrow({i < len ? x * values[blockIdx.x * len + i] : 0, 0});
    }
}

// Sets the status unless A V x = U S x, Vᴴ V x = x and Uᴴ U x = x. V has `len` columns, and U has `of_u`.
extern "C" __global__ void compare_probes(Stack<T> probes, const Real* values, size_t len, size_t of_u, double tolerance, int* infos) {
    double limit = tolerance * sqrt(sum_of_squares(&probes.at(0, X), len, 1));
    auto are_near = [&](Probe one, Probe other, int rows, double size) {
        double sum = 0;
        OVER_LANES(i, 0, rows) sum += squared(widen(probes.at(i, one) - probes.at(i, other)));
        return sqrt(warp_sum(sum)) <= limit * size;
    };
    if (!are_near(AVX, USX, probes.rows, values[blockIdx.x * len]) || !are_near(VVX, X, len, 1) || !are_near(UUX, X, of_u, 1))
        infos[blockIdx.x] = 1;
}

// Takes the eigenvalues or singular values of scaled matrices back to their size. A warp for each matrix.
extern "C" __global__ void finish_spectrum(const Real* values, Stack<Real> to, const Survey* surveys, const int* infos,
                                           double tolerance, int* verdicts) {
    Survey survey = surveys[blockIdx.x];
    double scale = scale_for(survey.largest), before = 0, after = 0;
    for (size_t col = threadIdx.x; col < to.cols; col += WARP) {
        Real value = values[blockIdx.x * to.cols + col], unscaled = value == 0 ? 0 : value / scale;
        to.at(0, col) = unscaled;
        before = fmax(before, size_of(widen(value))), after = fmax(after, size_of(widen(unscaled)));
    }
    before = warp_max(before), after = warp_max(after);
    if (threadIdx.x > 0) return;
    verdicts[blockIdx.x] = survey.largest == INFINITE                      ? NOT_FINITE
                           : survey.asymmetry > tolerance * survey.largest ? ASYMMETRIC
                           : infos[blockIdx.x] != 0 || before == INFINITE  ? NO_CONVERGENCE
                           : after == INFINITE                             ? OVERFLOWS
                                                                           : DONE;
}
