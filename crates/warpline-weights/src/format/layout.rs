//! What must hold between a file's tensors.

use crate::Cause;
use crate::catalog::Catalog;
use crate::error::PathlessError;

/// Sorts the entries from `first` on, whose data must cover the `len` bytes after the header
/// exactly once. Then drops those that are stale and indexes the rest, whose names must be new.
pub fn check(
    catalog: &mut Catalog,
    first: usize,
    len: u64,
    is_stale: impl Fn(&str) -> bool,
) -> Result<(), PathlessError> {
    // The last key keeps empty tensors in the header's order.
    catalog.entries[first..]
        .sort_unstable_by_key(|each| (each.offset, each.bytes, each.name.start));
    // A repeated name is the likelier cause of an overlap, so it is reported first.
    let coverage = check_coverage(catalog, first, len);
    let Catalog { entries, names, .. } = catalog;
    entries.extract_if(first.., |entry| is_stale(entry.name_in(names))).for_each(drop);
    if let Err([earlier, later]) = catalog.index_names() {
        let also_in = || Cause::AlsoIn(catalog.info(earlier).shard().path.clone());
        let cause = if earlier < first { also_in() } else { Cause::Duplicate };
        return Err(cause.in_tensor(catalog.info(later).name()));
    }
    coverage
}

fn check_coverage(catalog: &Catalog, first: usize, len: u64) -> Result<(), PathlessError> {
    let (mut covered, mut last) = (0, None);
    for entry in &catalog.entries[first..] {
        let cause = match last {
            Some(last) if entry.offset < covered => Cause::Overlap(catalog.name(last).into()),
            _ if entry.offset > covered => Cause::Hole(entry.offset - covered),
            _ if entry.end() > len => Cause::CutOff { end: entry.end(), found: len },
            _ => {
                (covered, last) = (entry.end(), Some(entry));
                continue;
            }
        };
        return Err(cause.in_tensor(catalog.name(entry)));
    }
    if covered < len {
        let last = last.map(|entry| catalog.name(entry));
        return Err(PathlessError::from(Cause::TrailingBytes(len - covered)).or_tensor(last));
    }
    Ok(())
}
