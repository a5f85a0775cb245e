//! A report is a word that holds the complement of the lowest position of a bad value, or zero if
//! there is none. So reports combine by taking the maximum. Positions count values of the prime
//! field.

pub fn of(position: Option<usize>) -> u64 {
    position.map_or(0, |position| !(position as u64))
}

pub fn position(report: u64) -> Option<usize> {
    (report != 0).then_some(!report as usize)
}

/// Up to this many values, a report fits in the 32 bits of a task's status word.
pub const MAX_IN_STATUS: usize = u32::MAX as usize;

pub fn position_in_status(status: i32) -> usize {
    !status as u32 as usize
}
