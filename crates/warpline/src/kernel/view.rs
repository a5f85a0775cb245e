//! Indexing in a body.

use std::array;
use std::fmt::Debug;
use std::ops::Range;

use super::frame::{Frame, Framed, Placement, Slice};

/// An [`Array`](super::Array) as a kernel reads it: `view[i]`, `view[[y, x]]` or `view[[z, y, x]]`.
///
/// The indices are those of the whole array. One outside the part that was passed, with its halo, fails the
/// task.
pub struct View<T, const D: usize> {
    placement: Placement<T, D>,
    start: [usize; D],
    len: [usize; D],
    shape: [usize; D],
}

impl<T, const D: usize> View<T, D> {
    /// The shape of the whole array.
    #[inline(always)]
    pub fn shape(&self) -> [usize; D] {
        self.shape
    }

    /// # Safety
    ///
    /// As for [`Indexed::element_if`].
    #[inline(always)]
    unsafe fn at<const CHECKS: bool>(&self, index: [usize; D], message: &'static str) -> &T {
        let mut axis = 0;
        while CHECKS && axis < D {
            if index[axis].wrapping_sub(self.start[axis]) >= self.len[axis] {
                out_of_range(message, index, self.extents());
            }
            axis += 1;
        }
        // SAFETY: a body has a view only while its task reads those elements.
        unsafe { &*self.placement.address(index) }
    }
}

/// An input, with the indices that it has.
pub trait Extended<const D: usize> {
    fn extents(&self) -> [Range<usize>; D];
}

impl<T, const D: usize> Extended<D> for View<T, D> {
    #[inline(always)]
    fn extents(&self) -> [Range<usize>; D] {
        array::from_fn(|axis| self.start[axis]..self.start[axis] + self.len[axis])
    }
}

impl<T> Extended<1> for Slice<T> {
    #[inline(always)]
    fn extents(&self) -> [Range<usize>; 1] {
        [Range { start: 0, end: self.len }]
    }
}

impl<T, const D: usize> Framed for View<T, D> {
    #[inline(always)]
    unsafe fn take(frame: &mut Frame<'_>) -> Self {
        // SAFETY: a view starts with its placement.
        let placement = unsafe { frame.take() };
        Self { placement, start: frame.numbers(), len: frame.numbers(), shape: frame.numbers() }
    }
}

#[cold]
#[inline(never)]
pub(super) fn out_of_range(message: &str, index: impl Debug, bounds: impl Debug) -> ! {
    panic!("{message}: {index:?} is not within {bounds:?}")
}

/// The methods panic with `message` if the index is out of range.
pub trait Indexed {
    type Index;
    type Element;

    /// # Safety
    ///
    /// Without `CHECKS`, the index is in range.
    unsafe fn element_if<const CHECKS: bool>(
        &self,
        index: Self::Index,
        message: &'static str,
    ) -> &Self::Element;

    #[inline(always)]
    fn element(&self, index: Self::Index, message: &'static str) -> &Self::Element {
        // SAFETY: it checks.
        unsafe { self.element_if::<true>(index, message) }
    }

    #[inline(always)]
    fn element_mut(&mut self, index: usize, message: &'static str) -> &mut Self::Element
    where
        Self: AsMut<[Self::Element]>,
    {
        let len = self.as_mut().len();
        self.as_mut().get_mut(index).unwrap_or_else(|| out_of_range(message, index, 0..len))
    }
}

impl<T> Indexed for [T] {
    type Index = usize;
    type Element = T;

    #[inline(always)]
    unsafe fn element_if<const CHECKS: bool>(&self, index: usize, message: &'static str) -> &T {
        if CHECKS && index >= self.len() {
            out_of_range(message, index, 0..self.len());
        }
        // SAFETY: the index is in range.
        unsafe { &*self.as_ptr().add(index) }
    }
}

macro_rules! views {
    ($($axes:literal: $name:ident: $index:ty => $coordinates:expr;)*) => {$(
        impl<T> Indexed for View<T, $axes> {
            type Index = $index;
            type Element = T;

            #[inline(always)]
            unsafe fn element_if<const CHECKS: bool>(&self, $name: $index, message: &'static str) -> &T {
                // SAFETY: the caller's promise.
                unsafe { self.at::<CHECKS>($coordinates, message) }
            }
        }
    )*};
}

views! {
    1: index: usize => [index];
    2: index: [usize; 2] => index;
    3: index: [usize; 3] => index;
}

#[inline(always)]
pub fn len<T>(elements: &[T]) -> usize {
    elements.len()
}
