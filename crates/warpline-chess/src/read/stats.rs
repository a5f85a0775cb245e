//! Counting what becomes of every entry.

use std::cmp::Ordering;

use super::{FileFault, Flaw};
use crate::Position;
use crate::labels::{NO_SCORE, WIN};

#[derive(Clone, Copy, Default)]
pub(super) struct Count {
    /// The lines, records or games.
    pub entries: u64,
    /// The positions that they yield if none is bad.
    pub capacity: usize,
}

/// The number of an entry, and what is wrong with it.
pub(super) type FirstFlaw = Option<(u64, Flaw)>;

/// What became of the entries of a chunk, or of several in a row.
#[derive(Default)]
pub(super) struct ParseStats {
    pub capacity: usize,
    pub positions: usize,
    pub wins: u64,
    pub draws: u64,
    pub scored: u64,
    pub noisy: u64,
    pub skipped: u64,
    pub off_scale: u64,
    pub first_bad: FirstFlaw,
    pub first_off_scale: FirstFlaw,
    pub first_new_header: FirstFlaw,
}

impl ParseStats {
    /// Adds the chunk that follows.
    pub fn add(&mut self, next: Self) {
        self.capacity += next.capacity;
        self.positions += next.positions;
        self.wins += next.wins;
        self.draws += next.draws;
        self.scored += next.scored;
        self.noisy += next.noisy;
        self.skipped += next.skipped;
        self.off_scale += next.off_scale;
        self.first_bad = self.first_bad.take().or(next.first_bad);
        self.first_off_scale = self.first_off_scale.take().or(next.first_off_scale);
        self.first_new_header = self.first_new_header.take().or(next.first_new_header);
    }
}

/// Takes what a parser makes of each entry of a chunk.
pub(super) struct Sink<'a> {
    slots: &'a mut [Position],
    file: u16,
    stats: ParseStats,
    passed: usize,
}

impl<'a> Sink<'a> {
    pub fn new(slots: &'a mut [Position], file: u16) -> Self {
        Self {
            stats: ParseStats { capacity: slots.len(), ..ParseStats::default() },
            slots,
            file,
            passed: 0,
        }
    }

    #[inline]
    pub fn push(&mut self, position: Position) {
        let stats = &mut self.stats;
        if let Some(slot) = self.slots.get_mut(stats.positions) {
            *slot = Position { file: self.file, ..position };
        }
        let order = position.result.cmp(&(WIN / 2));
        stats.positions += 1;
        stats.wins += u64::from(order == Ordering::Greater);
        stats.draws += u64::from(order == Ordering::Equal);
        stats.scored += u64::from(position.score != NO_SCORE);
    }

    /// Notes a bad entry that would have given this many positions.
    #[cold]
    pub fn reject(&mut self, number: u64, flaw: Flaw, positions: usize) {
        let stats = &mut self.stats;
        stats.skipped += positions as u64;
        match flaw {
            Flaw::Scale(_) => {
                stats.off_scale += 1;
                stats.first_off_scale.get_or_insert((number, flaw.clone()));
            }
            Flaw::SecondHeader(_) => {
                _ = stats.first_new_header.get_or_insert((number, flaw.clone()))
            }
            _ => {}
        }
        stats.first_bad.get_or_insert((number, flaw));
    }

    /// Notes an entry that was counted, but rightly gives no position.
    pub fn pass(&mut self) {
        self.passed += 1;
    }

    /// Notes positions that are left out as not quiet.
    pub fn pass_noisy(&mut self, positions: usize) {
        self.stats.noisy += positions as u64;
        self.passed += positions;
    }

    /// Fails unless every entry that was counted is accounted for.
    pub fn finish(self) -> Result<ParseStats, FileFault> {
        let seen = self.stats.positions + self.stats.skipped as usize + self.passed;
        if seen == self.slots.len() { Ok(self.stats) } else { Err(FileFault::Changed) }
    }
}
