//! Turning games into labelled positions.
//!
//! Files are split into [`chunks`]. A task reads each as [`pgn`], and keeps the quiet positions
//! that pass the [`filter`] in a [`parsed`] chunk. [`merge`] puts those in order. They wait in a
//! [`window`] until the [`viewpoint`] of their scores is known, and then go to the [`writer`].

mod chunks;
mod error;
mod filter;
mod flaw;
mod merge;
mod parsed;
mod pgn;
mod summary;
mod viewpoint;
mod window;
mod writer;

use std::io::Write;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use warpline::Runtime;
use warpline_io::Kind;

use self::chunks::{Chunk, Chunker, Ending};
pub use self::error::ExtractError;
pub use self::flaw::{BadGame, GameFlaw};
use self::merge::Merger;
use self::parsed::ParsedChunk;
pub use self::summary::{Extracted, GameCounts};
pub use self::viewpoint::Viewpoint;
use crate::read::{ByteProgress, Source, starts_with_brackets};

/// The chunks of a wave for each thread. Three waves are in memory at a time.
const CHUNKS_PER_THREAD: usize = 4;

/// Turns PGN files into quiet positions with their games' results, as text that a
/// [`Reader`](crate::Reader) reads.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("match.pgn");
/// std::fs::write(&path, "1. e4 {book} d5 {-0.31/12} 2. exd5 {+0.40/12} Qxd5 {-0.35/12} 1-0")?;
/// let (rt, mut text) = (warpline::Runtime::new()?, Vec::new());
/// let extracted = warpline_chess::Extraction::new().run(&rt, &[path], &mut text)?;
/// assert_eq!((extracted.counts.games, extracted.positions), (1, 1));
/// assert_eq!(text, b"rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1 [1.0] 31\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Extraction {
    skip_plies: usize,
    per_game: Option<NonZeroUsize>,
    max_score: Option<u32>,
    scores_for: Option<Viewpoint>,
    unique: bool,
    keep_forfeits: bool,
    skip_bad: bool,
}

impl Extraction {
    /// A file in the form that an extraction writes.
    pub const KIND: Kind = Kind::new("a file of extracted positions", starts_with_brackets);

    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many half-moves at the start of each game yield no position.
    pub fn skip_plies(self, skip_plies: usize) -> Self {
        Self { skip_plies, ..self }
    }

    /// The most positions of one game. They are spread evenly over those that it has.
    pub fn per_game(self, per_game: impl Into<Option<NonZeroUsize>>) -> Self {
        Self { per_game: per_game.into(), ..self }
    }

    /// Leaves out positions whose score is beyond this many centipawns for either side.
    pub fn max_score(self, max_score: impl Into<Option<u32>>) -> Self {
        Self { max_score: max_score.into(), ..self }
    }

    /// Whose side all scores are from. By default the games must show it, and scores are left out
    /// where they do not.
    pub fn scores_for(self, scores_for: impl Into<Option<Viewpoint>>) -> Self {
        Self { scores_for: scores_for.into(), ..self }
    }

    /// Whether to write a position only the first time. Memory then grows with the positions.
    pub fn unique(self, unique: bool) -> Self {
        Self { unique, ..self }
    }

    /// Whether to use games that were lost on time, by an illegal move or by a disconnection, or by
    /// a side whose last score was winning.
    pub fn keep_forfeits(self, keep_forfeits: bool) -> Self {
        Self { keep_forfeits, ..self }
    }

    /// Whether to count and skip bad games, and to pass a file without positions if another has any.
    pub fn skip_bad(self, skip_bad: bool) -> Self {
        Self { skip_bad, ..self }
    }

    /// Reads the files, which may be pipes, on all threads of `rt`. What is written does not depend
    /// on their number. Nothing is written if a file is missing; after other errors, a part may be.
    pub fn run(
        &self,
        rt: &Runtime,
        paths: &[impl AsRef<Path>],
        out: impl Write,
    ) -> Result<Extracted, ExtractError> {
        self.run_watched(rt, paths, out, |_, _| ControlFlow::Continue(()))
    }

    /// The same as [`run`](Self::run), and tells `watch` how many bytes have been read, and out of
    /// how many. Pipes count for nothing, since their length is unknown.
    pub fn run_watched(
        &self,
        rt: &Runtime,
        paths: &[impl AsRef<Path>],
        out: impl Write,
        mut watch: impl FnMut(u64, u64) -> ControlFlow<()>,
    ) -> Result<Extracted, ExtractError> {
        let sources = paths.iter().map(|path| Source::find(path.as_ref()));
        let sources = sources.collect::<Result<Vec<_>, _>>()?;
        let (done, total) = (AtomicU64::new(0), sources.iter().flat_map(Source::len).sum());
        let note = |now, _| done.store(now, Relaxed);
        let meter = ByteProgress::new(total, &note);
        let mut chunks = sources.iter().flat_map(|source| {
            let (chunker, error) = match source.open_games(&meter) {
                Ok(stream) => (Some(Chunker::new(source.path, stream)), None),
                Err(error) => (None, Some(Err(error.into()))),
            };
            chunker.into_iter().flatten().chain(error)
        });
        // Errors stay in order among the chunks, so that the earliest is the one reported.
        let mut has_failed = false;
        let mut next_wave = || -> Vec<Job> {
            let mut next = || {
                let chunk = if has_failed { None } else { chunks.next() }?;
                has_failed = !chunk.as_ref().is_ok_and(|it| it.ending != Ending::EndlessLine);
                Some(chunk.map(|chunk| (chunk, ParsedChunk::default())))
            };
            std::iter::from_fn(&mut next).take(CHUNKS_PER_THREAD * rt.threads()).collect()
        };

        let mut merger = Merger::new(self, out);
        let (mut finished, mut wave) = (Vec::<Job>::new(), next_wave());
        while !(finished.is_empty() && wave.is_empty()) {
            let next = rt.scope(|scope| {
                for (chunk, parsed) in wave.iter_mut().flatten() {
                    let extract = move |()| {
                        chunk.normalize();
                        *parsed = ParsedChunk::of(self, &chunk.text, chunk.ending == Ending::File);
                    };
                    scope.task(()).name("extract").cpu(extract).submit()?;
                }
                // The wave before is written, and the one after is read, while the tasks run.
                for job in finished {
                    job.and_then(|(chunk, parsed)| merger.add(&chunk, parsed))?;
                }
                Ok::<_, ExtractError>(next_wave())
            })?;
            (finished, wave) = (wave, next);
            if watch(done.load(Relaxed), total).is_break() {
                return Err(ExtractError::Stopped);
            }
        }
        merger.finish()
    }
}

/// A chunk, with room for what it yields.
type Job<'a> = Result<(Chunk<'a>, ParsedChunk), ExtractError>;
