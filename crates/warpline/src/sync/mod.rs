//! The lock-free parts.
//!
//! They take their primitives from this module alone, so that `tests/loom.rs` can build the same
//! files with loom's primitives.

mod progress;
mod record;
mod sleep;
mod stack;

use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering, fence};
use std::sync::{Condvar, Mutex};

pub(crate) use progress::{AsyncWait, Progress};
pub(crate) use record::{Countdown, Lifecycle};
pub(crate) use sleep::Sleep;
pub(crate) use stack::{Link, Linked, Stack};

use crate::graph::wake;
