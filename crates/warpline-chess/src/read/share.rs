//! A rank's share of the files: one stretch of all their bytes in a row.

use std::ops::Range;

use warpline::Runtime;

use super::source::Source;
use super::{FileFault, ReadError};

/// For each file, the bytes that are this rank's. It takes the entries that start in them.
pub(super) fn of_files(rt: &Runtime, sources: &[Source]) -> Result<Vec<Range<u64>>, ReadError> {
    if let Some(source) = sources.iter().find(|source| source.len().is_none() && rt.ranks() > 1) {
        return Err(source.fault(FileFault::NoLength));
    }
    let lens = sources.iter().map(|source| source.len().unwrap_or(0));
    let cut = |rank: usize| part_of(lens.clone().sum(), rank as u64, rt.ranks() as u64);
    let (mut start, mut end) = (cut(rt.rank()), cut(rt.rank() + 1));
    let own = lens.clone().map(|len| {
        let own = start.min(len)..end.min(len);
        (start, end) = (start.saturating_sub(len), end.saturating_sub(len));
        own
    });
    Ok(own.collect())
}

/// `whole × share / of`, rounded down.
pub(super) fn part_of(whole: u64, share: u64, of: u64) -> u64 {
    (u128::from(whole) * u128::from(share) / u128::from(of)) as u64
}
