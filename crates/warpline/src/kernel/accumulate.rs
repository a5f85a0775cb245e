//! What all indices may add to.

use std::slice;

use super::bounds::Row;
use super::frame::{Frame, Framed, Slice, Total};
use super::operators::{Numeric, add, max, min};
use super::view::Indexed;
use crate::reduction::Reducer;
use crate::{Number, Reduction};

/// A CPU adds each index of a row to an accumulator of its own. The additions then need no order, so the
/// compiler may vectorise them. This is the longest row of such a kernel.
pub(super) const LANES: usize = 128;

/// A sum that is added to a vector of one element, as by [`Reduction::sum`]. Integers wrap. Long runs of
/// `f32`s are added up in `f64`, and only their sums are rounded.
#[derive(Clone, Copy)]
pub struct Sum<T: Summand>(T::Wide);

/// The least of all values and a vector's one element, as by [`Reduction::min`]. NaN is ignored, and −0
/// counts as 0.
#[derive(Clone, Copy)]
pub struct Min<T: Summand>(T);

/// The same as [`Min`], for the greatest.
#[derive(Clone, Copy)]
pub struct Max<T: Summand>(T);

/// Bins that are added to the elements of a vector, as by [`Reduction::sum`].
///
/// ```
/// use warpline::kernel::Histogram;
///
/// #[warpline::kernel]
/// fn count(i: usize, rolls: &[u8], counts: &mut Histogram<u32>) {
///     counts.add(rolls[i] as usize, 1);
/// }
///
/// let rt = warpline::Runtime::new()?;
/// let (rolls, counts) = (rt.data(vec![0, 2, 2, 1, 2]), rt.zeros(3)?);
/// rt.for_each(count(&rolls, &counts))?;
/// assert_eq!(counts.to_vec()?, [1, 1, 3]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Histogram<T: Summand>(Slice<T>);

impl<T: Summand> Sum<T> {
    /// Adds a value.
    #[inline(always)]
    pub fn add(&mut self, value: T) {
        self.0 = add(self.0, value.widen());
    }
}

impl<T: Summand> Histogram<T> {
    /// Adds `amount` to a bin. If there is no such bin, the task fails.
    pub fn add(&mut self, bin: usize, amount: T) {
        self.add_or_fail(bin, amount, "a bin is out of range");
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn add_or_fail(&mut self, bin: usize, amount: T, message: &'static str) {
        // SAFETY: a body has a histogram only while its thread alone has those bins.
        let bins = unsafe { slice::from_raw_parts_mut(self.0.first, self.0.len) };
        let bin = bins.element_mut(bin, message);
        *bin = add(*bin, amount);
    }
}

impl<T: Summand> Framed for Histogram<T> {
    #[inline(always)]
    unsafe fn take(frame: &mut Frame<'_>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { frame.take() })
    }
}

/// Keeps a private trait out of the public ones.
pub struct Erased(pub(super) &'static dyn Reducer);

#[diagnostic::on_unimplemented(
    message = "a kernel cannot accumulate `{Self}`",
    note = "use `f32`, `f64`, or an integer of 32 or 64 bits"
)]
pub trait Summand: Number + Numeric {
    type Wide: Numeric;
    const SUM: Erased;
    const MIN: Erased;
    const MAX: Erased;

    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! summands {
    ($($type:ident: $wide:ident),*) => {$(
        impl Summand for $type {
            type Wide = $wide;
            const SUM: Erased = Erased(&Reduction::<Self>::sum());
            const MIN: Erased = Erased(&Reduction::<Self>::min());
            const MAX: Erased = Erased(&Reduction::<Self>::max());

            #[inline(always)]
            fn widen(self) -> $wide {
                self.into()
            }

            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                wide as Self
            }
        }
    )*};
}

summands!(f32: f64, f64: f64, i32: i32, u32: u32, i64: i64, u64: u64);

pub trait Accumulator: Copy {
    type Element: Summand;
    /// Its name in C++.
    const CLASS: &'static str;
    const EMPTY: Self;
    const REDUCER: Erased;
    /// Whether the order of the values matters.
    const ROUNDS: bool = false;

    fn merge(self, other: Self) -> Self;
    fn added_to(self, total: Self::Element) -> Self::Element;
}

impl<T: Summand> Accumulator for Sum<T> {
    type Element = T;
    const CLASS: &'static str = "Sum";
    const EMPTY: Self = Self(<T::Wide as Numeric>::ZERO);
    const REDUCER: Erased = T::SUM;
    const ROUNDS: bool = !T::IS_INTEGER;

    #[inline(always)]
    fn merge(self, other: Self) -> Self {
        Self(add(self.0, other.0))
    }

    fn added_to(self, total: T) -> T {
        T::narrow(add(total.widen(), self.0))
    }
}

macro_rules! extremes {
    ($($class:ident: $function:ident, $reducer:ident;)*) => {$(
        impl<T: Summand> $class<T> {
            /// Takes a value into account.
            #[inline(always)]
            pub fn add(&mut self, value: T) {
                // Adding zero drops the sign of a zero, which would depend on the order.
                self.0 = $function(self.0, add(value, T::ZERO));
            }
        }

        impl<T: Summand> Accumulator for $class<T> {
            type Element = T;
            const CLASS: &'static str = stringify!($class);
            const EMPTY: Self = Self(Reduction::<T>::$function().identity);
            const REDUCER: Erased = T::$reducer;

            #[inline(always)]
            fn merge(self, other: Self) -> Self {
                Self($function(self.0, other.0))
            }

            fn added_to(self, total: T) -> T {
                $function(total, self.0)
            }
        }
    )*};
}

extremes! {
    Min: min, MIN;
    Max: max, MAX;
}

/// The accumulators of one thread. `LANES` says why it has several.
pub struct Lanes<A: Accumulator> {
    lanes: [A; LANES],
    used: usize,
    total: Total<A::Element>,
}

impl<A: Accumulator> Lanes<A> {
    #[inline]
    pub fn new(total: Total<A::Element>) -> Self {
        Self { lanes: [A::EMPTY; LANES], used: 0, total }
    }

    #[inline(always)]
    pub fn row(&mut self, row: Row) -> &mut [A] {
        self.used = self.used.max(row.len);
        &mut self.lanes[..row.len]
    }

    /// # Safety
    ///
    /// The task is running on the CPU, and only this thread has the total.
    #[inline]
    pub unsafe fn finish(&self) {
        let all = self.lanes[..self.used].iter().copied().fold(A::EMPTY, A::merge);
        // SAFETY: the caller's promise.
        unsafe { *self.total.0 = all.added_to(*self.total.0) };
    }
}
