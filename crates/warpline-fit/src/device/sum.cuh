// The loss and the gradient of a batch. Thread block b sums the rounds b, b + gridDim.x and so on
// into its own buffer.
//
// Within a round the gradient is summed by atomic additions of integers, whose order does not matter.
// Their unit is chosen from a bound on that round's sums, and a second limb holds the fractions.

#define TOTALS 2
#define FRACTION (float)((1u << 30) / (ROUND * LANES * ROWS))

// The gradient's fixed-point sums. The halves of pairs lie apart, and so do the limbs, which
// spreads a warp's additions over all banks of shared memory.
struct Limbs {
    int* sums;
    unsigned cells;

    INLINE int* of(unsigned weight, unsigned limb) const { return sums + (2 * limb + weight % 2) * cells + weight / 2; }

    INLINE void add(unsigned weight, float units) const {
        const int whole = __float2int_rn(units), fraction = __float2int_rn((units - whole) * FRACTION);
        if (whole != 0) atomicAdd(of(weight, 0), whole);
        if (LIMBS == 2 && fraction != 0) atomicAdd(of(weight, 1), fraction);
    }

    INLINE double take(unsigned weight) const {
        const double units = *of(weight, 0) + (LIMBS == 2 ? *of(weight, 1) * (1.0 / FRACTION) : 0);
        *of(weight, 0) = *of(weight, LIMBS - 1) = 0;
        return units;
    }
};

template <typename T> INLINE T sum_of_lanes(T value) {
#pragma unroll
    for (unsigned gap = LANES / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(WARP, value, gap);
    return value;
}

// Only this thread adds to the sum, so the order is fixed. An atomic does not wait for the old value.
INLINE void add_to(double* sum, double term, bool is_fresh) {
    if (is_fresh) *sum = term;
    else atomicAdd(sum, term);
}

INLINE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// A warp's blocks are `stride` apart, in this launch and then about so in the next steps'. Thread 0
// loads the entry at `index`, thread 1 the next for its block to be prefetched, and thread 2
// prefetches the entry after that.
INLINE uint4 look_ahead(const unsigned* image, const Window& window, u64 key, u64 index, u64 stride) {
    const unsigned thread = threadIdx.x % 32;
    const uint4* entry = thread < 3 ? find_entry(image, window, key, index + thread * stride) : nullptr;
    if (entry && thread == 2) prefetch(entry);
    return entry && thread < 2 ? __ldg(entry) : uint4{};
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
sum(const unsigned* __restrict__ image, Window window, const u64* __restrict__ keys,
    const Term* __restrict__ dictionary, const double* __restrict__ weights, Sizes sizes,
    double* buffers, unsigned with_gradient, int* workspace) {
    __shared__ double losses[ROUND], batch_weights[ROUND];
    __shared__ float bounds[ROUND];
    const u64 key = *keys, stride = (u64)gridDim.x * ROUND;
    const unsigned warp = threadIdx.x / 32, cells = (sizes.weights + 1) / 2;
    bool is_fresh = window.done == 0;
    u64 start = blockIdx.x * ROUND;
    if (!is_fresh) start = (start + stride - window.done % stride) % stride;
    uint4 entries = look_ahead(image, window, key, start + warp, stride);

    const Tables tables(dictionary, weights, sizes);
#if STAGED
    const Limbs limbs = {tables.rest, cells};
#else
    const Limbs limbs = {workspace + (u64)blockIdx.x * 2 * cells * LIMBS, cells};
#endif
    for (unsigned i = threadIdx.x; i < 2 * cells * LIMBS; i += THREADS) limbs.sums[i] = 0;
    __syncthreads();

    double* buffer = buffers + (u64)blockIdx.x * (TOTALS + sizes.weights);
    for (; start < window.len; start += stride) {
        const Entry own = share_entry(entries, 0), next = share_entry(entries, 1);
        Sample sample = {};
        const Code* codes = nullptr;
        if (start + warp < window.len) codes = evaluate<false>(image, own, tables, sizes, sample);
        for (unsigned word = threadIdx.x % 32 * 16; next.len > 0 && word < next.len + 15; word += 32 * 16) {
            prefetch(image + next.at + min(word, next.len - 1));
        }
        if (start + stride < window.len) entries = look_ahead(image, window, key, start + stride + warp, stride);

        float bound = 0;
#pragma unroll
        for (unsigned row = 0; row < ROWS; row++) {
            bound += fabsf(sample.adjoints[row].x) + fabsf(sample.adjoints[row].y);
        }
        bound = sum_of_lanes(bound);
        double loss = sum_of_lanes((double)sample.loss), weight = sum_of_lanes((double)sample.weight);
        if (threadIdx.x % 32 == 0) bounds[warp] = bound, losses[warp] = loss, batch_weights[warp] = weight;
        __syncthreads();

        bound = 0;
#pragma unroll
        for (unsigned other = 0; other < ROUND; other++) bound += bounds[other];
        bound *= sizes.largest_coefficient;
        // The bound is under 2^(exponent - 126), and that is 2^30 units.
        const unsigned exponent = max(__float_as_uint(bound) >> 23 & 255, 30u);
        const float per_unit = __uint_as_float((283 - exponent) << 23);
        const bool is_finite = exponent < 255;
        if (threadIdx.x == 0) {
            loss = weight = 0;
            for (unsigned other = 0; other < ROUND; other++) loss += losses[other], weight += batch_weights[other];
            if (with_gradient && !is_finite) loss = bound;
            add_to(buffer, loss, is_fresh);
            add_to(buffer + 1, weight, is_fresh);
        }
        if (with_gradient && is_finite) {
#pragma unroll
            for (unsigned row = 0; row < ROWS; row++) {
                const float2 units = {sample.adjoints[row].x * per_unit, sample.adjoints[row].y * per_unit};
#pragma unroll 1
                for (unsigned i = 0; i < sample.lens[row]; i += 2 * AT_ONCE) {
                    Term terms[AT_ONCE];
                    tables.load(terms, codes, i, sample.lens[row]);
#pragma unroll
                    for (const Term& term : terms) {
                        limbs.add(term.key / 2, units.x * term.coefficient);
                        limbs.add((term.key + 1) / 2, units.y * term.coefficient);
                    }
                }
                codes += sample.lens[row] * LANES;
            }
        }
        __syncthreads();

        const double unit = __uint_as_float((exponent - 29) << 23);
        for (unsigned i = threadIdx.x; i < sizes.weights; i += THREADS) {
            add_to(buffer + TOTALS + i, limbs.take(i) * unit, is_fresh);
        }
        is_fresh = false;
    }
    for (unsigned i = threadIdx.x; is_fresh && i < TOTALS + sizes.weights; i += THREADS) buffer[i] = 0;
}
