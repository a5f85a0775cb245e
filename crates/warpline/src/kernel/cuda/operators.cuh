// Rust's operators and methods, with the meaning that they have in `operators.rs`.

namespace op {

// Arithmetic is done on `Wide`, which wraps and is never promoted.
template <int BYTES> struct Sized;
template <> struct Sized<1> { typedef u8 Unsigned; typedef u32 Wide; };
template <> struct Sized<2> { typedef u16 Unsigned; typedef u32 Wide; };
template <> struct Sized<4> { typedef u32 Unsigned; typedef u32 Wide; };
template <> struct Sized<8> { typedef u64 Unsigned; typedef u64 Wide; };
template <class T> using Unsigned = typename Sized<sizeof(T)>::Unsigned;
template <class T> using Wide = typename Sized<sizeof(T)>::Wide;

template <class T> constexpr bool IS_FLOAT = (T)0.5 == 0.5;
template <class T> constexpr bool IS_SIGNED = (T)-1 < (T)0;
template <class T> constexpr u32 BITS = 8 * sizeof(T);
template <class T> constexpr T GREATEST = (T)(~0ull >> (64 - BITS<T> + IS_SIGNED<T>));
template <class T> constexpr T LEAST = (T)~GREATEST<T>;

#define GENERIC template <class T> INLINE

GENERIC Wide<T> bits(T a) { return (Unsigned<T>)a; }
GENERIC T like(T, u64 value) { return (T)value; }

INLINE u32 to_bits(f32 a) { return __float_as_uint(a); }
INLINE u64 to_bits(f64 a) { return (u64)__double_as_longlong(a); }
GENERIC T from_bits(u64 a) {
    if constexpr (sizeof(T) == 4) return __uint_as_float((u32)a);
    else return __longlong_as_double((i64)a);
}

template <class T, class U>
INLINE T cast(U a) {
    if constexpr (IS_FLOAT<U> && !IS_FLOAT<T>) {
        return a != a ? (T)0 : a <= (U)LEAST<T> ? LEAST<T> : a >= (U)GREATEST<T> ? GREATEST<T> : (T)a;
    } else {
        return (T)a;
    }
}

GENERIC bool eq(T a, T b) { return a == b; }
GENERIC bool ne(T a, T b) { return a != b; }
GENERIC bool lt(T a, T b) { return a < b; }
GENERIC bool le(T a, T b) { return a <= b; }
GENERIC bool gt(T a, T b) { return a > b; }
GENERIC bool ge(T a, T b) { return a >= b; }
GENERIC T min(T a, T b) { return b < a || a != a ? b : a; }
GENERIC T max(T a, T b) { return b > a || a != a ? b : a; }
GENERIC T clamp(T a, T least, T most, u32& fault, u32 code) {
    check(least <= most, fault, code);
    return a < least ? least : a > most ? most : a;
}

// Integers, and `bool`.

GENERIC T bit_and(T a, T b) { return (T)(a & b); }
GENERIC T bit_or(T a, T b) { return (T)(a | b); }
GENERIC T bit_xor(T a, T b) { return (T)(a ^ b); }
GENERIC T bit_not(T a) { return (T)~a; }
INLINE bool bit_not(bool a) { return !a; }
template <class T, class U> INLINE T shl(T a, U count) { return (T)(bits(a) << (u32)count % BITS<T>); }
template <class T, class U> INLINE T shr(T a, U count) { return (T)(a >> (u32)count % BITS<T>); }

// NVRTC 13.0 does not wrap the magnitude of -32768 if it uses its instruction for 16 bits. So it must not see how
// such a value came about.
GENERIC T wrapped(Wide<T> a) {
    if constexpr (sizeof(T) == 2) asm("" : "+r"(a));
    return (T)a;
}

GENERIC T add(T a, T b) { return wrapped<T>(bits(a) + bits(b)); }
GENERIC T sub(T a, T b) { return wrapped<T>(bits(a) - bits(b)); }
GENERIC T mul(T a, T b) { return wrapped<T>(bits(a) * bits(b)); }
GENERIC T neg(T a) { return sub((T)0, a); }
GENERIC bool is_negative(T a) { return IS_SIGNED<T> && (i64)a < 0; }
GENERIC T abs(T a) { return is_negative(a) ? neg(a) : a; }
GENERIC T signum(T a) { return (T)((a > 0) - (a < 0)); }

GENERIC T div(T a, T b, u32& fault, u32 code) {
    if (!check(b != 0, fault, code)) return 0;
    return IS_SIGNED<T> && b == (T)-1 ? neg(a) : (T)(a / b);
}
GENERIC T rem(T a, T b, u32& fault, u32 code) {
    return !check(b != 0, fault, code) || (IS_SIGNED<T> && b == (T)-1) ? (T)0 : (T)(a % b);
}
GENERIC T div_euclid(T a, T b, u32& fault, u32 code) {
    T quotient = div(a, b, fault, code);
    return is_negative(rem(a, b, fault, code)) ? sub(quotient, signum(b)) : quotient;
}
GENERIC T rem_euclid(T a, T b, u32& fault, u32 code) {
    T remainder = rem(a, b, fault, code);
    return is_negative(remainder) ? add(remainder, abs(b)) : remainder;
}
GENERIC T div_ceil(T a, T b, u32& fault, u32 code) {
    return add(div(a, b, fault, code), (T)(rem(a, b, fault, code) != 0));
}

GENERIC T wrapping_add(T a, T b) { return add(a, b); }
GENERIC T wrapping_sub(T a, T b) { return sub(a, b); }
GENERIC T wrapping_mul(T a, T b) { return mul(a, b); }
GENERIC T wrapping_neg(T a) { return neg(a); }
GENERIC T wrapping_shl(T a, u32 count) { return shl(a, count); }
GENERIC T wrapping_shr(T a, u32 count) { return shr(a, count); }
GENERIC T saturating_add(T a, T b) {
    T sum = add(a, b);
    return is_negative(b) ? (sum > a ? LEAST<T> : sum) : (sum < a ? GREATEST<T> : sum);
}
GENERIC T saturating_sub(T a, T b) {
    T difference = sub(a, b);
    return is_negative(b) ? (difference < a ? GREATEST<T> : difference) : (difference > a ? LEAST<T> : difference);
}
GENERIC Unsigned<T> abs_diff(T a, T b) { return (Unsigned<T>)(a < b ? sub(b, a) : sub(a, b)); }
GENERIC Unsigned<T> unsigned_abs(T a) { return (Unsigned<T>)abs(a); }

GENERIC T rotate_left(T a, u32 count) { return (T)(bits(a) << count % BITS<T> | bits(a) >> (0 - count) % BITS<T>); }
GENERIC T rotate_right(T a, u32 count) { return rotate_left(a, 0 - count); }
GENERIC u32 count_ones(T a) { return __popcll(bits(a)); }
GENERIC u32 count_zeros(T a) { return BITS<T> - count_ones(a); }
GENERIC u32 leading_zeros(T a) { return __clzll((i64)(u64)bits(a)) - (64 - BITS<T>); }
GENERIC T reverse_bits(T a) { return (T)(__brevll(bits(a)) >> (64 - BITS<T>)); }
GENERIC u32 trailing_zeros(T a) { return leading_zeros(reverse_bits(a)); }
GENERIC T swap_bytes(T a) {
    Wide<T> swapped = 0;
#pragma unroll
    for (u32 low = 0; low < BITS<T>; low += 8) swapped = swapped << 8 | (bits(a) >> low & 0xff);
    return (T)swapped;
}
GENERIC bool is_power_of_two(T a) { return count_ones(a) == 1; }
GENERIC bool is_multiple_of(T a, T b) { return b == 0 ? a == 0 : a % b == 0; }
GENERIC u32 ilog2(T a, u32& fault, u32 code) {
    return check(a > 0, fault, code) ? BITS<T> - 1 - leading_zeros(a) : 0;
}

// Floats. The compiler never fuses the intrinsics, so they round as a CPU does.

#define UNARY(T, f, name, in_c) INLINE T name(T a) { return ::in_c##f(a); }
#define BINARY(T, f, name, in_c) INLINE T name(T a, T b) { return ::in_c##f(a, b); }
#define FLOATS(T, f, prefix, DEGREES)                                                                          \
    INLINE T add(T a, T b) { return prefix##add_rn(a, b); }                                                    \
    INLINE T sub(T a, T b) { return prefix##sub_rn(a, b); }                                                    \
    INLINE T mul(T a, T b) { return prefix##mul_rn(a, b); }                                                    \
    INLINE T quotient(T a, T b) { return prefix##div_rn(a, b); }                                               \
    INLINE T sqrt(T a) { return prefix##sqrt_rn(a); }                                                          \
    INLINE T mul_add(T a, T b, T c) { return ::fma##f(a, b, c); }                                              \
    UNARY(T, f, abs, fabs) UNARY(T, f, cbrt, cbrt) UNARY(T, f, exp, exp) UNARY(T, f, exp2, exp2)               \
    UNARY(T, f, exp_m1, expm1) UNARY(T, f, ln, log) UNARY(T, f, ln_1p, log1p) UNARY(T, f, log2, log2)          \
    UNARY(T, f, log10, log10) UNARY(T, f, sin, sin) UNARY(T, f, cos, cos) UNARY(T, f, tan, tan)                \
    UNARY(T, f, asin, asin) UNARY(T, f, acos, acos) UNARY(T, f, atan, atan) UNARY(T, f, sinh, sinh)            \
    UNARY(T, f, cosh, cosh) UNARY(T, f, tanh, tanh) UNARY(T, f, asinh, asinh) UNARY(T, f, acosh, acosh)        \
    UNARY(T, f, atanh, atanh) UNARY(T, f, floor, floor) UNARY(T, f, ceil, ceil) UNARY(T, f, round, round)      \
    UNARY(T, f, round_ties_even, rint) UNARY(T, f, trunc, trunc) BINARY(T, f, powf, pow)                       \
    BINARY(T, f, hypot, hypot) BINARY(T, f, atan2, atan2) BINARY(T, f, copysign, copysign)                     \
    BINARY(T, f, remainder, fmod)                                                                              \
    INLINE T neg(T a) { return -a; }                                                                           \
    INLINE T signum(T a) { return a != a ? a : copysign((T)1, a); }                                            \
    INLINE T div(T a, T b, u32&, u32) { return quotient(a, b); }                                               \
    INLINE T rem(T a, T b, u32&, u32) { return remainder(a, b); }                                              \
    INLINE T div_euclid(T a, T b, u32&, u32) {                                                                 \
        T whole = trunc(quotient(a, b));                                                                       \
        return remainder(a, b) < 0 ? sub(whole, (T)(b > 0 ? 1 : -1)) : whole;                                  \
    }                                                                                                          \
    INLINE T rem_euclid(T a, T b, u32&, u32) {                                                                 \
        T left = remainder(a, b);                                                                              \
        return left < 0 ? add(left, abs(b)) : left;                                                            \
    }                                                                                                          \
    INLINE T to_degrees(T a) { return mul(a, DEGREES); }                                                       \
    INLINE T to_radians(T a) { return mul(a, (T)3.141592653589793 / 180); }

FLOATS(f32, f, __f, 57.29577951308232f)
FLOATS(f64, , __d, 57.29577951308232)

GENERIC T recip(T a) { return quotient((T)1, a); }
GENERIC T fract(T a) { return sub(a, trunc(a)); }
GENERIC T log(T a, T base) { return quotient(ln(a), ln(base)); }
// This is for integers too.
GENERIC T pow(T base, u32 exponent) {
    T power = 1;
    for (; exponent; exponent >>= 1, base = mul(base, base)) power = exponent & 1 ? mul(power, base) : power;
    return power;
}
GENERIC T powi(T base, i32 exponent) {
    T power = pow(base, unsigned_abs(exponent));
    return exponent < 0 ? recip(power) : power;
}
template <class Pair, class T>
INLINE Pair sin_cos(T a) {
    Pair both;
    both.f_0 = sin(a);
    both.f_1 = cos(a);
    return both;
}

GENERIC T infinity() { return (T)from_bits<f32>(0x7f800000); }
GENERIC bool is_nan(T a) { return a != a; }
GENERIC bool is_finite(T a) { return abs(a) < infinity<T>(); }
GENERIC bool is_infinite(T a) { return abs(a) == infinity<T>(); }
GENERIC bool is_sign_negative(T a) { return to_bits(a) >> (BITS<T> - 1); }
GENERIC bool is_sign_positive(T a) { return !is_sign_negative(a); }

}  // namespace op

