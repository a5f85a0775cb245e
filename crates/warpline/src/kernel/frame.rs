//! The arguments of one task as a list of words. A CPU body reads them here, and a GPU gets them as a
//! struct, whose types are in `cuda/types.cuh`.
//!
//! | Part | Words, for `D` axes |
//! |---|---|
//! | header | the address of the fault word, `D` starts, `D` lengths |
//! | value | its bytes |
//! | slice, histogram | the address, the length |
//! | sum, minimum, maximum | the address, and that of a GPU's partial sums |
//! | output | `D` − 1 strides, the address that index 0 would have |
//! | view | the same, then its `D` starts, `D` lengths and shape |

use std::{array, slice};

use smallvec::SmallVec;

use super::bounds::Row;
use super::portable::Portable;

pub(super) type FrameWords = SmallVec<[u64; 32]>;

/// A launch takes 4 KiB, and has a few other arguments.
pub(super) const MAX_WORDS: usize = 496;

pub(super) const fn header_words(axes: usize) -> usize {
    1 + 2 * axes
}

/// The parameters that have yet to be taken.
pub struct Frame<'a>(&'a [u64]);

pub trait Framed {
    /// # Safety
    ///
    /// The next parameter has this type.
    unsafe fn take(frame: &mut Frame<'_>) -> Self;
}

impl<'a> Frame<'a> {
    pub(super) fn new(words: &'a [u64], axes: usize) -> Self {
        Self(&words[header_words(axes)..])
    }

    /// # Safety
    ///
    /// The next parameter has this type.
    #[inline(always)]
    pub unsafe fn take<T: Framed>(&mut self) -> T {
        // SAFETY: the caller's promise.
        unsafe { T::take(self) }
    }

    #[inline(always)]
    fn words(&mut self, count: usize) -> &'a [u64] {
        self.0.split_off(..count).expect("each parameter has its words")
    }

    #[inline(always)]
    pub(super) fn numbers<const N: usize>(&mut self) -> [usize; N] {
        let words = self.words(N);
        array::from_fn(|index| words[index] as usize)
    }
}

impl<T: Portable> Framed for T {
    #[inline(always)]
    unsafe fn take(frame: &mut Frame<'_>) -> Self {
        let words = frame.words(size_of::<T>().div_ceil(size_of::<u64>()));
        // SAFETY: a value of this type has stored itself there.
        unsafe { words.as_ptr().cast::<T>().read_unaligned() }
    }
}

pub struct Slice<T> {
    pub(super) first: *mut T,
    pub(super) len: usize,
}

impl<T> Framed for Slice<T> {
    #[inline(always)]
    unsafe fn take(frame: &mut Frame<'_>) -> Self {
        let [first, len] = frame.numbers();
        Self { first: first as _, len }
    }
}

impl<T> Slice<T> {
    /// # Safety
    ///
    /// The task is running on the CPU.
    #[inline(always)]
    pub unsafe fn as_slice(&self) -> &[T] {
        // SAFETY: the task reads these elements.
        unsafe { slice::from_raw_parts(self.first, self.len) }
    }
}

/// Where a sum, a minimum or a maximum goes.
pub struct Total<T>(pub(super) *mut T);

impl<T> Framed for Total<T> {
    #[inline(always)]
    unsafe fn take(frame: &mut Frame<'_>) -> Self {
        let [address, _] = frame.numbers();
        Self(address as _)
    }
}

/// Where the elements of an array lie.
pub struct Placement<T, const D: usize> {
    /// The last is not used, since it would be 1.
    strides: [usize; D],
    /// For a part, it lies outside the memory.
    origin: *mut T,
}

impl<T, const D: usize> Framed for Placement<T, D> {
    #[inline(always)]
    unsafe fn take(frame: &mut Frame<'_>) -> Self {
        let strides = frame.numbers();
        Self { strides, origin: strides[D - 1] as _ }
    }
}

impl<T, const D: usize> Placement<T, D> {
    #[inline(always)]
    pub(super) fn address(&self, index: [usize; D]) -> *mut T {
        let (mut offset, mut axis) = (index[D - 1], 0);
        while axis + 1 < D {
            offset = offset.wrapping_add(index[axis].wrapping_mul(self.strides[axis]));
            axis += 1;
        }
        self.origin.wrapping_add(offset)
    }

    /// # Safety
    ///
    /// The task is running on the CPU, this is one of its outputs, and only this thread has the row.
    #[inline(always)]
    pub unsafe fn row(&mut self, row: Row) -> &mut [T] {
        let first = row.index_3(0);
        let first = self.address(array::from_fn(|axis| first[axis + 3 - D]));
        // SAFETY: an output has all indices of its task.
        unsafe { slice::from_raw_parts_mut(first, row.len) }
    }
}
