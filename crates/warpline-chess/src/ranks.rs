//! What the ranks of a runtime find out together.

use warpline::{Number, Reduction, Result, Runtime};

/// Replaces the values by their sums over all ranks.
pub fn add_up<T: Number>(rt: &Runtime, values: &mut [T]) -> Result<()> {
    if rt.ranks() == 1 {
        return Ok(());
    }
    let sums = rt.data(values.to_vec());
    rt.all_reduce(&sums, Reduction::sum())?;
    rt.host(sums.read(), |sums| values.copy_from_slice(sums))
}

/// The sum of `count` over the ranks before this one, and over all.
pub fn before_and_all(rt: &Runtime, count: usize) -> Result<(usize, usize)> {
    let counts = rt.all_gather(count)?;
    Ok((counts[..rt.rank()].iter().sum(), counts.iter().sum()))
}

/// For each flag, whether any rank has set it.
pub fn any<const N: usize>(rt: &Runtime, flags: [bool; N]) -> Result<[bool; N]> {
    let mut counts = flags.map(u32::from);
    add_up(rt, &mut counts)?;
    Ok(counts.map(|count| count > 0))
}

/// For a fault that all ranks know of, but only some can describe. It waits for one of those to abort.
pub fn hear_of_fault(rt: &Runtime) -> warpline::Error {
    rt.barrier().expect_err("a rank that has found a fault never comes to the barrier")
}
