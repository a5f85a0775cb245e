//! A file's summary or error, from the counts of its entries.

use std::path::Path;

use warpline::Runtime;

use super::format::Format;
use super::stats::{FirstFlaw, ParseStats};
use super::{BadEntry, FileFault, FileSummary, Flaw, ReadError};
use crate::ranks;

impl ParseStats {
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
        let Self { wins, draws, scored, noisy, skipped, off_scale, .. } = self;
        let mut counts = [self.positions as u64, wins, draws, scored, noisy, skipped, off_scale];
        ranks::all_reduce_sum(rt, &mut counts)?;
        let [positions, wins, draws, scored, noisy, skipped, off_scale] = counts;
        let first_skipped = locate(&self.first_bad, path, format);
        if positions == 0 {
            return Err(match first_skipped {
                _ if noisy > 0 => FileFault::AllNoisy(noisy).of(path),
                Some(bad) if bad.flaw.is_unlabelled() => ReadError::NoResults(bad),
                Some(bad) => ReadError::AllBad(bad),
                None if skipped > 0 => ranks::wait_for_abort(rt).into(),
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
            noisy,
            skipped,
            first_skipped,
        })
    }
}

fn locate(found: &FirstFlaw, path: &Path, format: &Format) -> Option<BadEntry> {
    let (number, flaw) = found.clone()?;
    Some(BadEntry { path: path.into(), entry: format.entry(number), flaw })
}
