//! The flags that name position files.

use std::path::{Path, PathBuf};

use warpline::Runtime;
use warpline_chess::{Dataset, Reader, Terms, TermsFiles};

use crate::failure::Result;
use crate::progress;

/// The position files of a command.
#[derive(clap::Args)]
pub struct PositionFiles {
    /// Positions with results: text, EPD, CSV, bulletformat, marlinformat or viriformat, in any mix,
    /// with or without zstd or gzip
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Count and skip bad lines, records and games, instead of failing on the first
    #[arg(long)]
    skip_bad: bool,

    /// Take every position of viriformat games, and not only the quiet ones
    #[arg(long)]
    keep_noisy: bool,
}

impl PositionFiles {
    pub fn paths(&self) -> Vec<&Path> {
        self.files.iter().map(PathBuf::as_path).collect()
    }

    pub fn read(&self, rt: &Runtime) -> Result<Dataset> {
        let reader = Reader::new().skip_bad(self.skip_bad).keep_noisy(self.keep_noisy);
        Ok(progress::with_callback("reading", |on_progress| {
            reader.read_watched(rt, &self.files, on_progress)
        })?)
    }

    /// For files that stand in place of these.
    pub fn read_terms(&self, rt: &Runtime, files: TermsFiles) -> Result<Terms> {
        let mut bar = progress::Bar::new("reading".into());
        Ok(files.skip_bad(self.skip_bad).read_watched(rt, |bytes| bar.set(bytes, None))?)
    }
}
