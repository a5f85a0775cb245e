//! Collective operations over the ranks of a runtime.

use warpline::{Number, Reduction, Result, Runtime};

/// Replaces the values by their sums over all ranks.
pub fn all_reduce_sum<T: Number>(rt: &Runtime, values: &mut [T]) -> Result<()> {
    if rt.ranks() == 1 {
        return Ok(());
    }
    let sums = rt.data(values.to_vec());
    rt.all_reduce(&sums, Reduction::sum())?;
    rt.host(sums.read(), |sums| values.copy_from_slice(sums))
}

/// The sum of `count` over the ranks before this one, and over all.
pub fn prefix_and_total(rt: &Runtime, count: usize) -> Result<(usize, usize)> {
    let counts = rt.all_gather(count)?;
    Ok((counts[..rt.rank()].iter().sum(), counts.iter().sum()))
}

/// For each flag, whether any rank has set it.
pub fn any<const N: usize>(rt: &Runtime, flags: [bool; N]) -> Result<[bool; N]> {
    let mut counts = flags.map(u32::from);
    all_reduce_sum(rt, &mut counts)?;
    Ok(counts.map(|count| count > 0))
}

/// For an error that all ranks know of but only some can describe: waits for one of those to abort,
/// and returns its error.
pub fn wait_for_abort(rt: &Runtime) -> warpline::Error {
    rt.barrier().expect_err("a rank that has found a fault never comes to the barrier")
}
