//! A recursive merge sort by nested tasks, against the same recursion by `rayon::join`.
//!
//! Each level merges from one of two vectors into the other.

use fastrand::Rng;
use rayon::ThreadPoolBuilder;
use warpline::Data;

use super::runtime;
use crate::measure::{Measurement, compare_pairs, timed};
use crate::{Result, Settings};

/// Runs of this length are sorted by the standard library.
const RUN: usize = 1 << 14;

pub fn run(len: usize, Settings { effort, threads, .. }: Settings) -> Result<Measurement> {
    let (rt, mut rng) = (runtime(threads)?, Rng::with_seed(1));
    let numbers: Vec<_> = (0..len).map(|_| rng.u32(..)).collect();
    let mut expected = numbers.clone();
    expected.sort_unstable();
    let check = |is_sorted, seconds| if is_sorted { Ok(seconds) } else { Err("not sorted".into()) };

    let ours = || {
        let (x, spare) = (rt.data(numbers.clone()), rt.data(numbers.clone()));
        let ((), seconds) =
            timed(|| Ok(by_tasks(x.clone(), spare, false).and_then(|()| rt.wait())?))?;
        check(rt.host(x.read(), |x| x == expected)?, seconds)
    };
    let pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
    let baseline = || {
        let (mut x, mut spare) = (numbers.clone(), numbers.clone());
        let ((), seconds) = timed(|| {
            pool.install(|| by_join(&mut x, &mut spare, false));
            drop(spare);
            Ok(())
        })?;
        check(x == expected, seconds)
    };
    compare_pairs(&rt, effort, ours, baseline)
}

/// Sorts `x`, and leaves the result in `spare` if it is to move.
fn by_tasks(x: Data<'static, u32>, spare: Data<'static, u32>, moves: bool) -> warpline::Result<()> {
    let (all, other) = (x.clone(), spare.clone());
    let task = x.runtime().task((x.update(), spare.write()));
    task.cpu(move |(x, spare)| {
        if x.len() <= RUN {
            sort_run(x, spare, moves);
            return Ok(());
        }
        let middle = x.len() / 2;
        by_tasks(all.part(..middle)?, other.part(..middle)?, !moves)?;
        by_tasks(all.part(middle..)?, other.part(middle..)?, !moves)?;
        let (from, to) = if moves { (&all, &other) } else { (&other, &all) };
        all.runtime().task((from.read(), to.write())).cpu(|(from, to)| merge(from, to)).submit()
    })
    .submit()
}

fn by_join(x: &mut [u32], spare: &mut [u32], moves: bool) {
    if x.len() <= RUN {
        return sort_run(x, spare, moves);
    }
    let middle = x.len() / 2;
    let (halves, spares) = (x.split_at_mut(middle), spare.split_at_mut(middle));
    rayon::join(|| by_join(halves.0, spares.0, !moves), || by_join(halves.1, spares.1, !moves));
    if moves { merge(x, spare) } else { merge(spare, x) }
}

#[inline(never)]
fn sort_run(x: &mut [u32], spare: &mut [u32], moves: bool) {
    x.sort_unstable();
    if moves {
        spare.copy_from_slice(x);
    }
}

/// Merges the two sorted halves of `from`.
#[inline(never)]
fn merge(from: &[u32], to: &mut [u32]) {
    let ((left, right), mut i, mut j) = (from.split_at(from.len() / 2), 0, 0);
    while i < left.len() && j < right.len() {
        let takes_left = left[i] <= right[j];
        to[i + j] = left[i].min(right[j]);
        (i, j) = (i + usize::from(takes_left), j + usize::from(!takes_left));
    }
    to[i + j..].copy_from_slice(if i < left.len() { &left[i..] } else { &right[j..] });
}
