//! Reading files of terms. Their blocks are read in turn, and parsed on all threads.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use warpline::Runtime;

use super::blocks::{Block, Blocks};
use super::head::{Head, HeadReader};
use super::parse::{Parser, at};
use super::{Recorded, TermsFlaw, TermsModel};
use crate::engine::{EngineError, Result};
use crate::parallel::parallel_map;
use crate::read::{count_lines, lines, open_text, require_file};
use crate::{FileFault, ReadError, ranks};

/// The blocks for each thread that are in memory at once.
const BLOCKS_PER_THREAD: usize = 4;

/// Files in the terms format, of which only the first head has been read.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("games.terms");
/// let text = "warpline-terms 1\nnumbers pawn 100\nposition\nresult 1\nsum score pawn:2\nend";
/// std::fs::write(&path, text)?;
/// let (rt, files) = (warpline::Runtime::new()?, warpline_chess::TermsFiles::open(&[path])?);
/// let (model, terms) = (files.model(), files.read(&rt)?);
/// assert_eq!(warpline_fit::predict(&model, &[90.0], &terms.positions[0])?, 180.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct TermsFiles {
    head: Head,
    paths: Vec<Arc<Path>>,
    /// The first file may be a pipe, so it stays open.
    first: (Text, Vec<u8>),
    skip_bad: bool,
}

/// What files of terms hold.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Terms {
    /// In the order of the files, and of each file's records.
    pub positions: Vec<Recorded>,
    /// The bad records, of all ranks.
    pub skipped: u64,
}

struct Text {
    path: Arc<Path>,
    blocks: Blocks<Box<dyn Read>>,
    /// The lines of the blocks so far.
    lines: u64,
}

impl Text {
    fn open(path: &Arc<Path>) -> Result<Self> {
        Ok(Self { path: path.clone(), blocks: Blocks::new(open_text(path)?), lines: 0 })
    }

    /// The number of lines before the next block, and that block.
    fn next(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        match self.blocks.records().map_err(|error| FileFault::from(error).of(&self.path))? {
            Block::Text(text) => {
                let before = self.lines;
                self.lines += count_lines(&text);
                Ok(Some((before, text)))
            }
            Block::TooLong => Err(at(&self.path, self.lines + 1)(TermsFlaw::NoEnd)),
            Block::End => Ok(None),
        }
    }
}

impl TermsFiles {
    /// Fails if any of them is missing. They must all have the same head.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        if paths.len() > 1 << u16::BITS {
            return Err(ReadError::TooManyFiles(paths.len()).into());
        }
        let paths = Vec::from_iter(paths.iter().map(|path| Arc::from(path.as_ref())));
        paths.iter().try_for_each(|path| require_file(path))?;
        let mut text = Text::open(paths.first().ok_or(EngineError::NoFiles)?)?;
        let (_, block) = text.next()?.unwrap_or_default();
        let (mut reader, mut number) = (HeadReader::new(), 1);
        for (line, this) in lines(&block).zip(1..) {
            number = this;
            if reader.line(line).map_err(at(&text.path, number))? {
                break;
            }
        }
        let head = reader.finish().map_err(at(&text.path, number))?;
        Ok(Self { head, paths, first: (text, block), skip_bad: false })
    }

    /// The model of their positions.
    pub fn model(&self) -> TermsModel {
        TermsModel(self.head.spec.clone())
    }

    /// Whether to count and skip bad records. A file that is cut off, has another head or has no good
    /// record is an error all the same.
    #[must_use]
    pub fn skip_bad(self, skip_bad: bool) -> Self {
        Self { skip_bad, ..self }
    }

    /// Reads the records, on all threads of `rt`.
    ///
    /// Several [ranks](warpline::cluster) each pass over all the text, and take turns to parse and keep
    /// a megabyte of it. So each must be able to read it all, and an error ends them all.
    pub fn read(self, rt: &Runtime) -> Result<Terms> {
        self.read_watched(rt, |_| ())
    }

    /// The same, and tells `progress` how many bytes of text have been read.
    pub fn read_watched(self, rt: &Runtime, mut progress: impl FnMut(u64)) -> Result<Terms> {
        self.read_share(rt, &mut progress).inspect_err(|error| rt.abort(error))
    }

    fn read_share(self, rt: &Runtime, progress: &mut dyn FnMut(u64)) -> Result<Terms> {
        let (mut bytes, mut turns) = (0, (0..rt.ranks()).cycle());
        let mut is_own = |_: &(u64, Vec<u8>)| turns.next() == Some(rt.rank());
        let (head, mut first, mut terms) = (&self.head, Some(self.first), Terms::default());
        for (path, file) in self.paths.iter().zip(0..=u16::MAX) {
            let (mut text, mut wave) = match first.take() {
                Some((text, block)) => (text, Vec::from_iter(Some((0, block)).filter(&mut is_own))),
                None => (Text::open(path)?, Vec::new()),
            };
            let (parser, before) =
                (Parser { head, path, file, skip_bad: self.skip_bad }, terms.positions.len());
            let (mut first_skipped, mut bad) = (None, 0);
            loop {
                while wave.len() < BLOCKS_PER_THREAD * rt.threads()
                    && let Some(block) = text.next()?
                {
                    wave.extend(Some(block).filter(&mut is_own));
                }
                if wave.is_empty() {
                    break;
                }
                bytes += wave.iter().map(|(_, block)| block.len() as u64).sum::<u64>();
                progress(bytes);
                let parse = |(before, block): (u64, Vec<u8>)| parser.parse(before, &block);
                for parsed in parallel_map(rt, "terms", wave.drain(..), parse)? {
                    let (positions, skipped) = parsed?;
                    terms.positions.extend(positions);
                    bad += skipped.count;
                    first_skipped = first_skipped.or(skipped.first);
                }
            }
            let mut counts = [(terms.positions.len() - before) as u64, bad];
            ranks::all_reduce_sum(rt, &mut counts)?;
            match (counts, first_skipped) {
                ([good, bad], _) if good > 0 => terms.skipped += bad,
                (_, Some(first)) => return Err(first),
                ([_, 0], None) => return Err(FileFault::Empty.of(path).into()),
                (_, None) => return Err(ranks::wait_for_abort(rt).into()),
            }
        }
        Ok(terms)
    }
}

impl std::fmt::Debug for TermsFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TermsFiles").field(&self.paths).finish()
    }
}
