
// Cuppen's divide and conquer for tridiagonal matrices, with Gu and Eisenstat's stable vectors. A matrix is torn
// into single elements, and each level merges pairs of neighbouring blocks. That is the eigenproblem of
// D + rho z zᵀ, where D has the eigenvalues of both blocks and z a row of each one's eigenvectors.
//
// Every kernel has a thread for each row of each matrix.

struct Pole {
    double d, z;
};

// What else a row has during a merge. `divide.rs` knows the sizes of these two.
struct Slot {
    // The row of the block from which each pole comes: when they are sorted, and after deflation.
    int sorted_from, kept_from;
    // A root is `offset` away from the nearer pole, so that their difference is exact.
    double nearer, offset, weight;
    // A rotation of two rows.
    double cosine, sine;
    int rows[2];
    // In the block's first row: how many poles are left, and how many rotations there were.
    int kept, rotations;
};

// That of `divide.rs`. The blocks of `half` rows have their eigenvectors on the diagonal of `q`. Those of the merges
// go on the diagonal of `u`, by rows.
struct Level {
    size_t count, n, half;
    double *values, *beside;
    Pole *sorted, *poles;
    Slot* slots;
    Real *q, *u, *product;
};

// The merge that a thread belongs to. Its arrays start at the merge's first row.
struct Merge : Level {
    int own, len;
    double beta;

    __device__ explicit Merge(const Level& level, int lanes = 1) : Level(level) {
        size_t thread = (blockIdx.x * size_t(blockDim.x) + threadIdx.x) / lanes, row = thread % n;
        own = row % (2 * half), len = thread < count * n ? min(2 * half, n - (row - own)) : 0;
        size_t first = thread - own, corner = first * n + row - own;
        values += first, beside += first, sorted += first, poles += first, slots += first;
        q += corner, u += corner, product += corner;
        beta = len > half ? beside[half - 1] : 0;
    }
    __device__ double rho() const { return 2 * fabs(beta); }
    __device__ double value(int k) const { return slots[k].nearer + slots[k].offset; }

    // Where this thread's value comes among all, if they are sorted.
    template <class Value> __device__ int rank(Value value) const {
        int before = 0;
        double mine = value(own);
#pragma unroll 8
        for (int k = 0; k < len; k++) before += value(k) < mine || (value(k) == mine && k < own);
        return before;
    }
};

// Within an ulp, for values far from the ends of the range. A division would check for those, and take longer.
__device__ double reciprocal(double x) {
    double r;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(r) : "d"(x));
    double error = fma(-x, r, 1);
    return fma(r, fma(error, error, error), r);
}

// The last element of a matrix has 0 beside it.
extern "C" __global__ void tear(Level level) {
    Merge m(level);
    if (m.len == 0) return;
    bool is_first = blockIdx.x + threadIdx.x == 0;
    m.values[m.own] -= fabs(m.beside[m.own]) + (is_first ? 0 : fabs(m.beside[m.own - 1]));
    m.q[m.own * (m.n + 1)] = 1;
}

extern "C" __global__ void sort_poles(Level level) {
    Merge m(level);
    if (m.len == 0) return;
    int at = m.rank([&](int k) { return m.values[k]; });
    double z = m.own < m.half ? m.q[m.own * m.n + min(int(m.half), m.len) - 1] : copysign(1.0, m.beta) * m.q[m.own * m.n + m.half];
    m.sorted[at] = {m.values[m.own], z * sqrt(0.5)}, m.slots[at].sorted_from = m.own;
}

// A pole of negligible weight is an eigenvalue already, and a rotation makes one of two close poles so. Those go last.
extern "C" __global__ void deflate(Level level) {
    Merge m(level);
    if (m.len == 0 || m.own > 0) return;
    double size = fmax(fmax(fabs(m.sorted[0].d), fabs(m.sorted[m.len - 1].d)), fmax(m.rho(), EPSILON));
    double tolerance = 2 * EPSILON * size;
    int kept = 0, rotations = 0, end = m.len, last_from = -1;
    auto put = [&](int at, Pole pole, int from) { m.poles[at] = pole, m.slots[at].kept_from = from; };
    Pole last = {};
    for (int k = 0; k < m.len; k++) {
        Pole pole = m.sorted[k];
        int from = m.slots[k].sorted_from;
        if (m.rho() * fabs(pole.z) <= tolerance) {
            put(--end, pole, from);
            continue;
        }
        double gap = pole.d - last.d, squares = pole.z * pole.z + last.z * last.z;
        if (last_from >= 0 && fabs(gap * pole.z * last.z) <= tolerance * squares) {
            double z = sqrt(squares), sine = -last.z / z;
            Slot& slot = m.slots[rotations++];
            slot.cosine = pole.z / z, slot.sine = sine, slot.rows[0] = last_from, slot.rows[1] = from;
            put(--end, {last.d + gap * sine * sine, 0}, last_from);
            pole = {pole.d - gap * sine * sine, z};
        } else if (last_from >= 0) {
            put(kept++, last, last_from);
        }
        last = pole, last_from = from;
    }
    if (last_from >= 0) put(kept++, last, last_from);
    m.slots[0].kept = kept, m.slots[0].rotations = rotations;
}

// The root of the secular equation that follows this pole. Bisecting its bits cannot fail, and costs little here.
// A row has one lane, or a whole warp.
extern "C" __global__ void find_roots(Level level, int lanes) {
    Merge m(level, lanes);
    if (m.len == 0) return;
    int kept = m.slots[0].kept;
    double nearer = m.poles[m.own].d, offset = 0;
    auto is_beyond = [&](double offset) {
        double sum = 0;
#pragma unroll 8
        for (int k = threadIdx.x % lanes; k < kept; k += lanes)
            sum += m.poles[k].z * m.poles[k].z * reciprocal((m.poles[k].d - nearer) - offset);
        return 1 + m.rho() * (lanes > 1 ? warp_sum(sum) : sum) >= 0;
    };
    if (m.own < kept) {
        double reach = m.own + 1 < kept ? (m.poles[m.own + 1].d - nearer) / 2 : 2 * m.rho(), sign = 1;
        if (m.own + 1 < kept && !is_beyond(reach)) nearer = m.poles[m.own + 1].d, sign = -1;
        long long low = __double_as_longlong(1e-140), high = __double_as_longlong(reach);
        while (high - low > (sizeof(Real) == sizeof(float) ? 1 << 24 : 1)) {
            long long middle = low + (high - low) / 2;
            (is_beyond(sign * __longlong_as_double(middle)) == (sign > 0) ? high : low) = middle;
        }
        offset = sign * __longlong_as_double(high);
    }
    if (threadIdx.x % lanes == 0) m.slots[m.own].nearer = nearer, m.slots[m.own].offset = offset;
}

// The z for which the computed roots are exact, up to a common factor.
extern "C" __global__ void weigh_poles(Level level) {
    Merge m(level);
    if (m.len == 0) return;
    int kept = m.own < m.slots[0].kept ? m.slots[0].kept : 0;
    double d = m.poles[m.own].d, product = 1;
#pragma unroll 8
    for (int k = 0; k < kept; k++) product *= ((m.slots[k].nearer - d) + m.slots[k].offset) * reciprocal(k == m.own ? 1 : m.poles[k].d - d);
    m.slots[m.own].weight = copysign(sqrt(fabs(product)), m.poles[m.own].z);
}

// This root's eigenvector goes to the column of its rank, in the rows that the poles had before sorting and deflation.
extern "C" __global__ void form_vectors(Level level) {
    Merge m(level);
    if (m.len == 0) return;
    int kept = m.slots[0].kept, rank = m.rank([&](int k) { return m.value(k); }), len = m.own < kept ? kept : 0;
    double nearer = m.slots[m.own].nearer, offset = m.slots[m.own].offset, squares = 0;
    auto element = [&](int k) { return m.slots[k].weight * reciprocal((m.poles[k].d - nearer) - offset); };
#pragma unroll 8
    for (int k = 0; k < len; k++) squares += element(k) * element(k);
    double scale = 1 / sqrt(squares);
    Real* __restrict__ column = m.u + rank;
#pragma unroll 8
    for (int k = 0; k < m.len; k++) column[m.slots[k].kept_from * m.n] = k < len ? element(k) * scale : k == m.own;
    for (int k = m.slots[0].rotations; k-- > 0;) {
        const Slot& slot = m.slots[k];
        Real &first = column[slot.rows[0] * m.n], &second = column[slot.rows[1] * m.n];
        double x = first, y = second;
        first = slot.cosine * x - slot.sine * y, second = slot.sine * x + slot.cosine * y;
    }
    m.values[rank] = nearer + offset;
}

// This thread's row of the merged eigenvectors, for blocks that are too small for cuBLAS.
extern "C" __global__ void multiply_blocks(Level level) {
    Merge m(level);
    if (m.len == 0) return;
    int first = m.own < m.half ? 0 : m.half, end = min(first + int(m.half), m.len);
    for (int j = 0; j < m.len; j++) {
        Real sum = 0;
        for (int k = first; k < end; k++) sum += m.q[k * m.n + m.own] * m.u[k * m.n + j];
        m.product[j * m.n + m.own] = sum;
    }
}

// Converts the results, where `half` is at least `n`: the eigenvalues, and the eigenvectors unless `vectors` is null.
// The rows of the grid take the columns in turn.
extern "C" __global__ void take_results(Level level, Real* values, T* vectors) {
    Merge m(level);
    if (m.len == 0) return;
    if (blockIdx.y == 0) values[m.values - level.values + m.own] = m.values[m.own];
    for (size_t j = blockIdx.y; j < m.n && vectors; j += gridDim.y)
        vectors[m.q - level.q + j * m.n + m.own] = narrow({m.q[j * m.n + m.own], 0});
}
