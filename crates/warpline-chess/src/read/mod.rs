//! Reading position files.
//!
//! Each file's [`mod@format`] is told from its first bytes, and its entries are counted, so that one
//! allocation holds all positions. Tasks then [`parse`] its [`chunks`] straight into place.

mod binary;
mod board;
mod chunks;
mod error;
mod flaw;
mod form;
mod format;
mod parse;
mod plan;
mod progress;
pub(crate) mod quiet;
mod share;
mod source;
mod stats;
mod store;
mod summary;
mod text;
mod unsupported;
mod viewpoint;

use std::path::{Path, PathBuf};

use warpline::Runtime;

pub(crate) use self::binary::{pack, set_up};
pub use self::error::{BadEntry, Entry, FileFault, ReadError};
pub use self::flaw::Flaw;
pub(crate) use self::flaw::excerpt;
pub use self::form::Form;
use self::parse::Parser;
use self::plan::Plan;
pub(crate) use self::progress::ByteProgress;
pub(crate) use self::quiet::MATE_THRESHOLD;
pub(crate) use self::source::{Source, open_text, require_file};
use self::store::Store;
pub(crate) use self::text::{
    BOM, count_lines, is_text, lines, maybe_labelled, parse_fen, plain, result,
    starts_with_brackets, whole_lines,
};
pub(crate) use self::unsupported::unsupported;
use crate::{Position, ranks};

/// Reads files of labelled positions, in any mix of [forms](Form).
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("games.book");
/// std::fs::write(&path, "4k3/8/8/8/8/8/8/R3K3 w - - 0 1 [1.0]\nnonsense\n")?;
/// let rt = warpline::Runtime::new()?;
/// let data = warpline_chess::Reader::new().skip_bad(true).read(&rt, &[path])?;
/// assert_eq!((data.positions.len(), data.files[0].wins, data.files[0].skipped), (1, 1, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Reader {
    skip_bad: bool,
    keep_noisy: bool,
}

/// The positions of some files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Dataset {
    /// In the order of the files, and of each file's entries.
    pub positions: Vec<Position>,
    /// What each file held. [`Position::file`] is an index into this.
    pub files: Vec<FileSummary>,
}

/// What one file held. Results are White's, or the mover's in [`Form::Bullet`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileSummary {
    /// The path that was given.
    pub path: PathBuf,
    /// The form that was detected.
    pub form: Form,
    /// The positions that were read.
    pub positions: u64,
    /// Those with a result above a half.
    pub wins: u64,
    /// Those with a result of a half.
    pub draws: u64,
    /// Those with a result below a half.
    pub losses: u64,
    /// Those with a score.
    pub scored: u64,
    /// Whether the scores were written in pawns. They are now centipawns.
    pub scores_in_pawns: bool,
    /// Whether the scores proved to be the mover's. They are now White's.
    pub scores_for_mover: bool,
    /// The positions of games that were left out as [not quiet](Reader::keep_noisy).
    pub noisy: u64,
    /// The bad lines or records, or the positions of bad games.
    pub skipped: u64,
    /// The first of those that this rank has met.
    pub first_skipped: Option<BadEntry>,
}

impl Dataset {
    /// The bad entries of all files.
    pub fn skipped(&self) -> u64 {
        self.files.iter().map(|file| file.skipped).sum()
    }
}

impl Reader {
    /// A reader to which a bad line is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to count and skip bad lines, records and games. A file that is cut off, ambiguous as
    /// a whole or without any good position is an error all the same.
    pub fn skip_bad(mut self, skip: bool) -> Self {
        self.skip_bad = skip;
        self
    }

    /// Whether viriformat games yield every position. By default they yield the quiet ones, as in an
    /// [`Extraction`](crate::Extraction). The other forms hold no moves, and are never filtered.
    pub fn keep_noisy(mut self, keep: bool) -> Self {
        self.keep_noisy = keep;
        self
    }

    /// Reads the files, which may be pipes, on all threads of `rt`. Nothing is parsed if one of them
    /// is missing.
    ///
    /// On several [ranks](warpline::cluster), each gets one stretch of the positions, in the order of
    /// the ranks, and the summaries count those of all. Pipes are refused, and an error ends all ranks.
    pub fn read(&self, rt: &Runtime, paths: &[impl AsRef<Path>]) -> Result<Dataset, ReadError> {
        self.read_watched(rt, paths, |_, _| ())
    }

    /// The same as [`read`](Self::read), and tells `progress` how much work is done, and out of how
    /// much. It is called from any thread. Pipes count for nothing, since their length is unknown.
    pub fn read_watched(
        &self,
        rt: &Runtime,
        paths: &[impl AsRef<Path>],
        progress: impl Fn(u64, u64) + Sync,
    ) -> Result<Dataset, ReadError> {
        let paths = Vec::from_iter(paths.iter().map(AsRef::as_ref));
        self.read_share(rt, &paths, &progress).inspect_err(|error| rt.abort(error))
    }

    fn read_share(
        &self,
        rt: &Runtime,
        paths: &[&Path],
        progress: &(dyn Fn(u64, u64) + Sync),
    ) -> Result<Dataset, ReadError> {
        if paths.len() > 1 << u16::BITS {
            return Err(ReadError::TooManyFiles(paths.len()));
        }
        let sources = paths.iter().map(|path| Source::find(path)).collect::<Result<Vec<_>, _>>()?;
        let shares = share::of_files(rt, &sources)?;
        // Each byte is passed once to count and once to parse.
        let meter = &ByteProgress::new(
            2 * shares.iter().map(|own| own.end - own.start).sum::<u64>(),
            progress,
        );
        let plans = Plan::for_each(rt, (&sources, &shares), meter)?;
        let mut store = Store::new(plans.iter().map(|plan| plan.count().capacity).sum())?;
        let mut parsers = Vec::with_capacity(sources.len());
        for ((source, plan), index) in sources.iter().zip(&plans).zip(0..=u16::MAX) {
            let before = ranks::prefix_and_total(rt, plan.count().entries as usize)?.0 as u64;
            parsers.push(Parser { rt, source, index, meter, settings: self, before });
        }
        // A summary waits for all ranks, so they parse all their shares first.
        let at_once = if rt.ranks() == 1 { 1 } else { parsers.len().max(1) };
        let (mut plans, mut files) = (plans.into_iter(), Vec::with_capacity(sources.len()));
        for parsers in parsers.chunks(at_once) {
            let parsed =
                parsers.iter().zip(&mut plans).map(|(parser, plan)| parser.read(plan, &mut store));
            for (parser, parsed) in parsers.iter().zip(parsed.collect::<Result<Vec<_>, _>>()?) {
                files.push(parser.summarise(parsed, &mut store)?);
            }
        }
        Ok(Dataset { positions: store.finish(), files })
    }
}
