//! The lists in a task's record.
//!
//! `SmallVec` keeps its length behind its elements, and chooses where to store it without a branch.
//! Here that cost a cache line for each list, and a stall at each use.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

const INLINE: usize = 4;

/// A list that is only ever replaced as a whole, of elements that need no drop.
#[repr(C)]
pub(crate) struct List<T> {
    /// If it is no more than `INLINE`, that many of `few` are set. Otherwise `many` is the list.
    len: usize,
    few: [MaybeUninit<T>; INLINE],
    #[allow(clippy::box_collection, reason = "this keeps a record small")]
    many: Option<Box<Vec<T>>>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        const { assert!(!std::mem::needs_drop::<T>()) };
        Self { len: 0, few: [const { MaybeUninit::uninit() }; INLINE], many: None }
    }
}

impl<T> List<T> {
    #[inline(always)]
    pub fn refill(&mut self, len: usize, mut make: impl FnMut(usize) -> T) {
        if len > INLINE {
            let many = self.many.get_or_insert_default();
            many.clear();
            for index in 0..len {
                many.push(make(index));
            }
        } else {
            for index in 0..len {
                self.few[index].write(make(index));
            }
        }
        // A line that nobody writes stays in every core's cache.
        if self.len != len {
            self.len = len;
        }
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        if self.len > INLINE {
            return self.many.as_deref().expect("a long list has been filled");
        }
        // SAFETY: see `len`.
        unsafe { std::slice::from_raw_parts(self.few.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for List<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        if self.len > INLINE {
            return self.many.as_deref_mut().expect("a long list has been filled");
        }
        // SAFETY: see `len`.
        unsafe { std::slice::from_raw_parts_mut(self.few.as_mut_ptr().cast(), self.len) }
    }
}
