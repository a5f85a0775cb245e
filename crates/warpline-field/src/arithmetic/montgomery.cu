// Multiplies each value below a modulus by a constant c, in place. ENTRY makes the kernel of one
// field and one c, in which all constants are immediates.

typedef unsigned int u32;
typedef unsigned long long u64;

#define INLINE __device__ __forceinline__

constexpr int THREADS = 256;

template <int N> struct Constants {
    u32 modulus[N];
    // -1/p modulo 2^32.
    u32 negated_inverse;
    // Row i is c * 2^(32 i) * 2^64 mod p.
    u32 rows[N][N];
};

// Links of a carry chain. The flag passes from one to the next, so they are volatile to stay in
// order.
#define LINK(name, instruction)                                              \
    INLINE u32 name(u32 a, u32 b) {                                          \
        u32 result;                                                          \
        asm volatile(instruction " %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b)); \
        return result;                                                       \
    }
LINK(add_first, "add.cc.u32")
LINK(add_next, "addc.cc.u32")
LINK(add_last, "addc.u32")
LINK(subtract_first, "sub.cc.u32")
LINK(subtract_next, "subc.cc.u32")
LINK(subtract_last, "subc.u32")

// Adds a * b to two limbs. The two halves become one wide instruction.
#define WIDE_LINK(name, instruction)                                         \
    INLINE void name(u32& low, u32& high, u32 a, u32 b) {                    \
        asm volatile(instruction " %0, %2, %3, %0; madc.hi.cc.u32 %1, %2, %3, %1;" \
                     : "+r"(low), "+r"(high) : "r"(a), "r"(b));              \
    }
WIDE_LINK(product_first, "mad.lo.cc.u32")
WIDE_LINK(product_next, "madc.lo.cc.u32")

// Adds a * row[0], a * row[2] and so on to N limbs, and leaves the carry in the flag. These
// products do not overlap, so they need one chain.
template <int N> INLINE void add_alternate(u32* sum, u32 a, const u32* row) {
    product_first(sum[0], sum[1], a, row[0]);
#pragma unroll
    for (int j = 2; j < N; j += 2) product_next(sum[j], sum[j + 1], a, row[j]);
}

// Adds a * row to the number even + 2^32 * odd.
template <int N> INLINE void add_row(u32* even, u32* odd, u32 a, const u32* row) {
    add_alternate<N>(even, a, row);
    even[N] = add_last(even[N], 0);
    add_alternate<N>(odd, a, row + 1);
    odd[N] = add_last(odd[N], 0);
}

// Sets difference to x - p, and says whether that borrowed.
template <int N> INLINE bool is_below(const u32* x, const u32* p, u32* difference) {
    difference[0] = subtract_first(x[0], p[0]);
#pragma unroll
    for (int j = 1; j < N; j++) difference[j] = subtract_next(x[j], p[j]);
    return subtract_last(0, 0) != 0;
}

// Multiplies x by c, or returns false if it is not below the modulus.
template <int N> INLINE bool multiply(const Constants<N>& field, u32* x) {
    const u32* p = field.modulus;
    u32 difference[N];
    if (!is_below<N>(x, p, difference)) return false;

    u32 even[N + 2] = {}, odd[N + 1] = {};
#pragma unroll
    for (int i = 0; i < N; i++) add_row<N>(even, odd, x[i], field.rows[i]);

    // Two multiples of p clear the two lowest limbs. The second is a limb up, which swaps the sums.
    add_row<N>(even, odd, even[0] * field.negated_inverse, p);
    u32 factor = (even[1] + odd[0]) * field.negated_inverse;
    add_alternate<N>(odd, factor, p);
    odd[N] = add_last(odd[N], 0);
    add_alternate<N>(even + 2, factor, p + 1);

    add_first(even[1], odd[0]);
#pragma unroll
    for (int j = 0; j < N; j++) x[j] = add_next(even[j + 2], odd[j + 1]);

    bool is_reduced = is_below<N>(x, p, difference);
#pragma unroll
    for (int j = 0; j < N; j++) x[j] = is_reduced ? x[j] : difference[j];
    return true;
}

// A thread moves its own value in quads. The caches join those of a warp, so staging them in shared
// memory gains nothing.
template <int N> INLINE void load(u32* x, const u32* from, bool is_aligned) {
#pragma unroll
    for (int j = 0; j < N; j += 4) {
        const u32* at = from + j;
        const uint4 quad = is_aligned ? *(const uint4*)at : uint4{at[0], at[1], at[2], at[3]};
        x[j] = quad.x, x[j + 1] = quad.y, x[j + 2] = quad.z, x[j + 3] = quad.w;
    }
}

template <int N> INLINE void store(u32* to, const u32* x, bool is_aligned) {
#pragma unroll
    for (int j = 0; j < N; j += 4) {
        if (is_aligned) *(uint4*)(to + j) = {x[j], x[j + 1], x[j + 2], x[j + 3]};
        else to[j] = x[j], to[j + 1] = x[j + 1], to[j + 2] = x[j + 2], to[j + 3] = x[j + 3];
    }
}

// Raises *report, unless that is null, to the complement of first + i for the lowest i whose value
// is bad.
template <int N, bool IS_ALIGNED>
INLINE void pass(const Constants<N>& field, u32* limbs, u64 count, u64 first, u64* report) {
    const u64 stride = (u64)gridDim.x * THREADS;
#pragma unroll 1
    for (u64 i = (u64)blockIdx.x * THREADS + threadIdx.x; i < count; i += stride) {
        u32 x[N];
        load<N>(x, limbs + i * N, IS_ALIGNED);
        if (multiply(field, x)) {
            store<N>(limbs + i * N, x, IS_ALIGNED);
        } else if (report && *(volatile u64*)report < ~(first + i)) {
            // Reading first avoids contention on the atomic if the array is full of bad values.
            atomicMax(report, ~(first + i));
        }
    }
}

// The kernel does nothing if only_if points to a zero.
#define ENTRY(N, ...)                                                                  \
    extern "C" __global__ void __launch_bounds__(THREADS)                              \
    montgomery(u32* limbs, u64 count, u64 first, u64* report, const u64* only_if) {    \
        constexpr Constants<N> field = {__VA_ARGS__};                                  \
        if (only_if && *only_if == 0) return;                                          \
        if ((u64)limbs % sizeof(uint4) == 0) pass<N, true>(field, limbs, count, first, report); \
        else pass<N, false>(field, limbs, count, first, report);                       \
    }
