//! Accounting for every entry, and the verdict on a file.

use std::cmp::Ordering;
use std::path::Path;

use warpline::Runtime;

use super::form::Format;
use super::{BadEntry, FileFault, FileSummary, Flaw, ReadError};
use crate::position::{NO_SCORE, WIN};
use crate::{Position, ranks};

/// The number of an entry, and what is wrong with it.
type Found = Option<(u64, Flaw)>;

/// What became of the entries of a piece, or of several in a row.
#[derive(Default)]
pub(super) struct Tally {
    pub room: usize,
    pub positions: usize,
    wins: u64,
    draws: u64,
    scored: u64,
    skipped: u64,
    off_scale: u64,
    first_bad: Found,
    first_off_scale: Found,
    first_new_header: Found,
}

impl Tally {
    /// Adds the piece that follows.
    pub fn add(&mut self, next: Self) {
        self.room += next.room;
        self.positions += next.positions;
        self.wins += next.wins;
        self.draws += next.draws;
        self.scored += next.scored;
        self.skipped += next.skipped;
        self.off_scale += next.off_scale;
        self.first_bad = self.first_bad.take().or(next.first_bad);
        self.first_off_scale = self.first_off_scale.take().or(next.first_off_scale);
        self.first_new_header = self.first_new_header.take().or(next.first_new_header);
    }

    /// Fails if there is no point in reading on.
    pub fn check(&self, path: &Path, format: &Format, skip_bad: bool) -> Result<(), ReadError> {
        let first = locate(&self.first_bad, path, format).filter(|_| !skip_bad);
        let header = locate(&self.first_new_header, path, format);
        match (first, header) {
            (Some(bad), _) if self.positions == 0 && bad.flaw.is_unlabelled() => {
                Err(ReadError::NoResults(bad))
            }
            (Some(bad), header) if header.as_ref() != Some(&bad) => Err(ReadError::Bad(bad)),
            (_, Some(header)) => Err(ReadError::Ambiguous(header)),
            _ => Ok(()),
        }
    }

    /// With the counts of all ranks.
    pub fn into_summary(
        self,
        rt: &Runtime,
        path: &Path,
        format: &Format,
    ) -> Result<FileSummary, ReadError> {
        let Self { wins, draws, scored, skipped, off_scale, .. } = self;
        let mut counts = [self.positions as u64, wins, draws, scored, skipped, off_scale];
        ranks::add_up(rt, &mut counts)?;
        let [positions, wins, draws, scored, skipped, off_scale] = counts;
        let first_skipped = locate(&self.first_bad, path, format);
        if positions == 0 {
            return Err(match first_skipped {
                Some(bad) if bad.flaw.is_unlabelled() => ReadError::NoResults(bad),
                Some(bad) => ReadError::AllBad(bad),
                None if skipped > 0 => ranks::hear_of_fault(rt).into(),
                None => FileFault::Empty.of(path),
            });
        }
        // With no half among the results, what was read as a win or a loss may be a draw. Those
        // scales are whole numbers, so a single 2.0 is only a bad line.
        if let Some(bad) = locate(&self.first_off_scale, path, format)
            && draws == 0
            && (off_scale > 1 || matches!(&bad.flaw, Flaw::Scale(text) if !text.contains('.')))
        {
            return Err(ReadError::Ambiguous(bad));
        }
        Ok(FileSummary {
            path: path.into(),
            form: format.form(),
            positions,
            wins,
            draws,
            losses: positions - wins - draws,
            scored,
            scores_in_pawns: false,
            scores_for_mover: false,
            skipped,
            first_skipped,
        })
    }
}

fn locate(found: &Found, path: &Path, format: &Format) -> Option<BadEntry> {
    let (number, flaw) = found.clone()?;
    Some(BadEntry { path: path.into(), entry: format.entry(number), flaw })
}

/// Takes what a parser makes of each entry of a piece.
pub(super) struct Sink<'a> {
    room: &'a mut [Position],
    file: u16,
    tally: Tally,
    passed: usize,
}

impl<'a> Sink<'a> {
    pub fn new(room: &'a mut [Position], file: u16) -> Self {
        Self { tally: Tally { room: room.len(), ..Tally::default() }, room, file, passed: 0 }
    }

    #[inline]
    pub fn push(&mut self, position: Position) {
        let tally = &mut self.tally;
        if let Some(slot) = self.room.get_mut(tally.positions) {
            *slot = Position { file: self.file, ..position };
        }
        let order = position.result.cmp(&(WIN / 2));
        tally.positions += 1;
        tally.wins += u64::from(order == Ordering::Greater);
        tally.draws += u64::from(order == Ordering::Equal);
        tally.scored += u64::from(position.score != NO_SCORE);
    }

    /// Notes a bad entry that would have given this many positions.
    #[cold]
    pub fn reject(&mut self, number: u64, flaw: Flaw, positions: usize) {
        let tally = &mut self.tally;
        tally.skipped += positions as u64;
        match flaw {
            Flaw::Scale(_) => {
                tally.off_scale += 1;
                tally.first_off_scale.get_or_insert((number, flaw.clone()));
            }
            Flaw::SecondHeader(_) => {
                _ = tally.first_new_header.get_or_insert((number, flaw.clone()))
            }
            _ => {}
        }
        tally.first_bad.get_or_insert((number, flaw));
    }

    /// Notes an entry that was counted, but rightly gives no position.
    pub fn pass(&mut self) {
        self.passed += 1;
    }

    /// Fails unless every entry that was counted is accounted for.
    pub fn finish(self) -> Result<Tally, FileFault> {
        let seen = self.tally.positions + self.tally.skipped as usize + self.passed;
        if seen == self.room.len() { Ok(self.tally) } else { Err(FileFault::Changed) }
    }
}
