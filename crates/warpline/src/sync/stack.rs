//! An intrusive stack that can be closed: a task's successors.
//!
//! Any thread may push. Nodes only ever leave all at once, so there is no ABA problem. A node's
//! link belongs to its pusher until the push succeeds, and then to whoever takes the stack.

use std::ptr::{NonNull, null_mut, without_provenance_mut};

use super::AtomicPtr;
use super::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub(crate) struct Link<N>(AtomicPtr<N>);

impl<N> Default for Link<N> {
    fn default() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }
}

pub(crate) trait Linked: Sized {
    fn link(&self) -> &Link<Self>;
}

pub(crate) struct Stack<N>(AtomicPtr<N>);

impl<N> Default for Stack<N> {
    fn default() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }
}

impl<N: Linked> Stack<N> {
    /// No node has this address, since a node holds a pointer and is aligned like one.
    const CLOSED: *mut N = without_provenance_mut(1);

    /// Fails if the stack is closed, and the caller then sees all that preceded the closing.
    ///
    /// # Safety
    ///
    /// The node is on no stack, and stays alive and in place until it is taken off this one.
    pub unsafe fn push(&self, node: NonNull<N>) -> bool {
        let mut head = self.0.load(Acquire);
        while head != Self::CLOSED {
            // SAFETY: the caller keeps the node alive, and nobody else has it yet.
            unsafe { node.as_ref() }.link().0.store(head, Relaxed);
            match self.0.compare_exchange_weak(head, node.as_ptr(), AcqRel, Acquire) {
                Ok(_) => return true,
                Err(now) => head = now,
            }
        }
        false
    }

    /// Takes every node, newest first, and refuses later pushes.
    pub fn close(&self) -> Taken<N> {
        let head = self.0.swap(Self::CLOSED, AcqRel);
        Taken(if head == Self::CLOSED { null_mut() } else { head })
    }

    /// After `true`, the caller sees all that preceded the closing.
    pub fn is_closed(&self) -> bool {
        self.0.load(Acquire) == Self::CLOSED
    }

    /// The newest node's address, as a hint only.
    pub fn peek(&self) -> Option<NonNull<N>> {
        NonNull::new(self.0.load(Relaxed)).filter(|head| head.as_ptr() != Self::CLOSED)
    }

    /// Opens a closed stack that no other thread is using.
    pub fn reopen(&self) {
        self.0.store(null_mut(), Release);
    }
}

/// Nodes taken off a stack. One that has been yielded is not touched again, so it may be reused.
pub(crate) struct Taken<N>(*mut N);

impl<N> Taken<N> {
    /// The next node's address, without touching it.
    pub fn peek(&self) -> Option<NonNull<N>> {
        NonNull::new(self.0)
    }
}

impl<N: Linked> Iterator for Taken<N> {
    type Item = NonNull<N>;

    fn next(&mut self) -> Option<NonNull<N>> {
        let node = NonNull::new(self.0)?;
        // SAFETY: its pusher keeps it alive until now.
        self.0 = unsafe { node.as_ref() }.link().0.load(Relaxed);
        Some(node)
    }
}
