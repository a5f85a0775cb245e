//! Processing positions in batches, on all threads.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use warpline::Runtime;

use super::Result;
use crate::parallel::parallel_map;

/// The least and the most positions in a batch. Each batch may start a program, so they are large.
const SIZES: [usize; 2] = [128, 1 << 18];
/// Progress is reported after this many positions.
const STRIDE: u64 = 256;

/// Counts a batch's positions, and ends it early once another batch has failed.
pub struct BatchProgress<'a> {
    shared: &'a Shared<'a>,
    count: u64,
}

struct Shared<'a> {
    has_failed: AtomicBool,
    done: AtomicU64,
    total: u64,
    progress: &'a (dyn Fn(u64, u64) + Sync),
}

impl BatchProgress<'_> {
    #[inline]
    pub fn step(&mut self) -> ControlFlow<()> {
        let Shared { has_failed, done, total, progress } = self.shared;
        self.count += 1;
        if self.count.is_multiple_of(STRIDE) {
            progress(done.fetch_add(STRIDE, Relaxed) + STRIDE, *total);
        }
        if has_failed.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// The batches' results in their order, or the error of the first that has one.
pub fn in_batches<P: Sync, T: Send>(
    rt: &Runtime,
    name: &'static str,
    positions: &[P],
    progress: &(dyn Fn(u64, u64) + Sync),
    work: impl Fn(&[P], BatchProgress<'_>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let count = positions.len().div_ceil(SIZES[1]).max(1).next_multiple_of(rt.threads());
    let batches = positions.chunks(positions.len().div_ceil(count).max(SIZES[0]));
    let (has_failed, done, total) = (false.into(), 0.into(), positions.len() as u64);
    let shared = &Shared { has_failed, done, total, progress };
    let run = |batch| {
        let result = work(batch, BatchProgress { shared, count: 0 });
        result.inspect_err(|_| shared.has_failed.store(true, Relaxed))
    };
    let results = parallel_map(rt, name, batches, |batch| {
        (!shared.has_failed.load(Relaxed)).then(|| run(batch))
    })?;
    results.into_iter().flatten().collect()
}
