//! The pass on a CPU, in words of 64 bits.

use std::array;

use super::TargetForm;
use super::constants::{negated_inverse, scale};

const MAX_LIMBS: usize = 24;

/// [`Words`] with its size erased.
pub trait Convert: Sync {
    /// Returns the position of the first value that is not below the modulus.
    fn convert(&self, limbs: &mut [u32], target: TargetForm) -> Option<usize>;
}

/// The constants of a field of `N` words.
pub struct Words<const N: usize> {
    modulus: [u64; N],
    negated_inverse: u64,
    /// `columns[j][i]` is word j of R · 2^(64·i) · 2^128 mod p.
    columns: [[u64; N]; N],
}

impl<const N: usize> Convert for Words<N> {
    fn convert(&self, limbs: &mut [u32], target: TargetForm) -> Option<usize> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("bmi2") {
            // SAFETY: the processor has the feature.
            return unsafe { self.with_mulx(limbs, target) };
        }
        self.dispatch(limbs, target)
    }
}

/// Runs the body for each index in a range, as straight code whatever the optimiser's thresholds.
macro_rules! unrolled {
    ($index:ident in $range:expr => $body:block) => {
        unrolled!($index, $range, $body, 0 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($index:ident, $range:expr, $body:block, $($each:literal)*) => {$(
        let $index: usize = $each;
        if $range.start <= $index && $index < $range.end $body
    )*};
}

impl<const N: usize> Words<N> {
    pub const fn new(modulus: &[u32]) -> Self {
        assert!(modulus.len() == 2 * N && 2 * N <= MAX_LIMBS && modulus[2 * N - 1] >> 31 == 0);
        let mut limbs = [0; MAX_LIMBS];
        let power = limbs.split_at_mut(2 * N).0;
        power[0] = 1;
        scale(power, 64 * N as isize + 128, modulus);
        let (mut columns, mut words, mut i) = ([[0; N]; N], [0; N], 0);
        while i < N {
            let mut j = 0;
            while j < N {
                columns[j][i] = word(power, j);
                j += 1;
            }
            scale(power, 64, modulus);
            words[i] = word(modulus, i);
            i += 1;
        }
        Self { modulus: words, negated_inverse: negated_inverse(modulus), columns }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "bmi2")]
    fn with_mulx(&self, limbs: &mut [u32], target: TargetForm) -> Option<usize> {
        self.dispatch(limbs, target)
    }

    #[inline(always)]
    fn dispatch(&self, limbs: &mut [u32], target: TargetForm) -> Option<usize> {
        match target {
            TargetForm::Montgomery => self.convert_all::<true>(limbs),
            TargetForm::Canonical => self.convert_all::<false>(limbs),
        }
    }

    #[inline(always)]
    fn convert_all<const TIMES_R: bool>(&self, limbs: &mut [u32]) -> Option<usize> {
        let mut first_bad = None;
        for (position, limbs) in limbs.chunks_exact_mut(2 * N).enumerate() {
            let x = array::from_fn(|i| word(limbs, i));
            if !self.is_reduced(&x) {
                first_bad.get_or_insert(position);
                continue;
            }
            let y = if TIMES_R { self.mul_by_r(&x) } else { self.div_by_r(&x) };
            unrolled!(i in 0..N => {
                limbs[2 * i..][..2].copy_from_slice(&[y[i] as u32, (y[i] >> 32) as u32]);
            });
        }
        first_bad
    }

    /// The top word nearly always decides.
    #[inline(always)]
    fn is_reduced(&self, x: &[u64; N]) -> bool {
        x[N - 1] < self.modulus[N - 1] || self.minus_modulus(x).is_none()
    }

    #[inline(always)]
    fn minus_modulus(&self, x: &[u64; N]) -> Option<[u64; N]> {
        let (mut difference, mut borrow) = ([0; N], 0);
        unrolled!(i in 0..N => {
            let wide = i128::from(x[i]) - i128::from(self.modulus[i]) + borrow;
            (difference[i], borrow) = (wide as u64, wide >> 64);
        });
        (borrow == 0).then_some(difference)
    }

    #[inline(always)]
    fn mul_by_r(&self, x: &[u64; N]) -> [u64; N] {
        let (p, mut sum) = (&self.modulus, Column::default());
        let (mut factors, mut y) = ([0; 2], [0; N]);
        unrolled!(j in 0..N => {
            unrolled!(i in 0..N => { sum.add(x[i], self.columns[j][i]) });
            for step in 0..2 {
                if j == step {
                    factors[step] = sum.word().wrapping_mul(self.negated_inverse);
                }
                if j >= step {
                    sum.add(factors[step], p[j - step]);
                }
            }
            // The first two columns are zero, and the last two overwrite them.
            y[(j + N - 2) % N] = sum.next();
        });
        sum.add(factors[1], p[N - 1]);
        y[N - 2] = sum.next();
        y[N - 1] = sum.next();
        if y[N - 1] < p[N - 1] { y } else { self.minus_modulus(&y).unwrap_or(y) }
    }

    /// A plain Montgomery reduction, which has fewer products yet and ends below the modulus.
    #[inline(always)]
    fn div_by_r(&self, x: &[u64; N]) -> [u64; N] {
        let (p, mut sum) = (&self.modulus, Column::default());
        let (mut factors, mut y) = ([0; N], [0; N]);
        unrolled!(j in 0..N => {
            sum.add_word(x[j]);
            unrolled!(i in 0..j => { sum.add(factors[i], p[j - i]) });
            factors[j] = sum.word().wrapping_mul(self.negated_inverse);
            sum.add(factors[j], p[0]);
            sum.next();
        });
        unrolled!(j in 0..N => {
            unrolled!(i in j + 1..N => { sum.add(factors[i], p[N + j - i]) });
            y[j] = sum.next();
        });
        y
    }
}

#[inline(always)]
const fn word(limbs: &[u32], index: usize) -> u64 {
    limbs[2 * index] as u64 | (limbs[2 * index + 1] as u64) << 32
}

/// The sum of the products of one weight, and of what lower weights carry.
#[derive(Default)]
struct Column([u64; 3]);

impl Column {
    #[inline(always)]
    fn add(&mut self, a: u64, b: u64) {
        self.0 = plus(self.0, u128::from(a) * u128::from(b));
    }

    /// For a column that holds only its carry, which is far too small for this to overflow.
    #[inline(always)]
    fn add_word(&mut self, word: u64) {
        let (low, carry) = self.0[0].overflowing_add(word);
        self.0 = [low, self.0[1] + u64::from(carry), 0];
    }

    #[inline(always)]
    fn word(&self) -> u64 {
        self.0[0]
    }

    /// Takes the finished word, and moves on to the next weight.
    #[inline(always)]
    fn next(&mut self) -> u64 {
        let [low, middle, high] = self.0;
        self.0 = [middle, high, 0];
        low
    }
}

/// In assembly, since the optimiser would move the carries of [`portable_plus`] to vector
/// registers, at 1.6 times the cost.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn plus([mut low, mut middle, mut high]: [u64; 3], term: u128) -> [u64; 3] {
    // SAFETY: it touches only these registers and the flags.
    unsafe {
        std::arch::asm!(
            "add {low}, {term_low}",
            "adc {middle}, {term_high}",
            "adc {high}, 0",
            low = inout(reg) low,
            middle = inout(reg) middle,
            high = inout(reg) high,
            term_low = in(reg) term as u64,
            term_high = in(reg) (term >> 64) as u64,
            options(pure, nomem, nostack),
        );
    }
    [low, middle, high]
}

#[cfg(not(target_arch = "x86_64"))]
use portable_plus as plus;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn portable_plus([low, middle, high]: [u64; 3], term: u128) -> [u64; 3] {
    let (sum, carry) = (u128::from(middle) << 64 | u128::from(low)).overflowing_add(term);
    [sum as u64, (sum >> 64) as u64, high + u64::from(carry)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn carries_reach_the_top_word_on_any_processor() {
        const MAX: u64 = u64::MAX;
        for add in [plus, portable_plus] {
            assert_eq!(add([1, 2, 3], 5 << 64 | 4), [5, 7, 3]);
            assert_eq!(add([MAX, MAX, 3], 1), [0, 0, 4]);
            assert_eq!(add([MAX, MAX, 3], u128::MAX), [MAX - 1, MAX, 4]);
        }
    }
}
