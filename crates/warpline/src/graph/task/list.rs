//! The lists in a task's record.
//!
//! `SmallVec` stores its length after its elements, and selects inline or heap storage without a
//! branch. Here that would cost a cache line for each list, and a stall at each use.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

const INLINE: usize = 4;

/// A list that is only ever replaced as a whole, of elements that need no drop.
#[repr(C)]
pub(crate) struct List<T> {
    /// If it is no more than `INLINE`, that many of `inline` are set. Otherwise `heap` is the list.
    len: usize,
    inline: [MaybeUninit<T>; INLINE],
    #[allow(clippy::box_collection, reason = "this keeps a record small")]
    heap: Option<Box<Vec<T>>>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        const { assert!(!std::mem::needs_drop::<T>()) };
        Self { len: 0, inline: [const { MaybeUninit::uninit() }; INLINE], heap: None }
    }
}

impl<T> List<T> {
    #[inline(always)]
    pub fn refill(&mut self, len: usize, mut make: impl FnMut(usize) -> T) {
        if len > INLINE {
            let heap = self.heap.get_or_insert_default();
            heap.clear();
            for index in 0..len {
                heap.push(make(index));
            }
        } else {
            for index in 0..len {
                self.inline[index].write(make(index));
            }
        }
        // Skipping a redundant store keeps the cache line shared between cores.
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
            return self.heap.as_deref().expect("a long list has been filled");
        }
        // SAFETY: see `len`.
        unsafe { std::slice::from_raw_parts(self.inline.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for List<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        if self.len > INLINE {
            return self.heap.as_deref_mut().expect("a long list has been filled");
        }
        // SAFETY: see `len`.
        unsafe { std::slice::from_raw_parts_mut(self.inline.as_mut_ptr().cast(), self.len) }
    }
}
