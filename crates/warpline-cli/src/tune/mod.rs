//! `warpline tune`.

mod check;
mod extract;
mod fit;
mod inputs;
mod inspect;
mod values;

use std::path::{Path, PathBuf};

use warpline::Runtime;
use warpline_chess::{Dataset, Linked, Reader, Terms, TermsFiles};

use crate::failure::Result;
use crate::progress;

/// Tune a chess evaluation on labelled positions
#[derive(clap::Subcommand)]
pub enum Tune {
    Extract(extract::Extract),
    Inspect(inspect::Inspect),
    Fit(Box<fit::Fit>),
    Check(Box<check::Check>),
}

impl Tune {
    /// Whether ranks share its work.
    pub fn is_spread(&self) -> bool {
        matches!(self, Self::Fit(_))
    }

    /// `linked` is the engine that this binary was built with.
    pub fn run(self, linked: Option<Linked>) -> Result<()> {
        match self {
            Self::Extract(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Fit(command) => command.run(linked),
            Self::Check(command) => command.run(linked),
        }
    }
}

/// The position files of a command.
#[derive(clap::Args)]
pub struct PositionFiles {
    /// Positions with results: text, EPD, CSV, bulletformat, marlinformat or viriformat, in any mix,
    /// with or without zstd
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Count and skip bad lines, records and games, instead of failing on the first
    #[arg(long)]
    skip_bad: bool,
}

impl PositionFiles {
    pub fn paths(&self) -> Vec<&Path> {
        self.files.iter().map(PathBuf::as_path).collect()
    }

    pub fn read(&self, rt: &Runtime) -> Result<Dataset> {
        let reader = Reader::new().skip_bad(self.skip_bad);
        Ok(progress::told("reading", |tell| reader.read_watched(rt, &self.files, tell))?)
    }

    /// For files that stand in place of these.
    pub fn read_terms(&self, rt: &Runtime, files: TermsFiles) -> Result<Terms> {
        let (mut bar, skip_bad) = (progress::Bar::new("reading".into()), self.skip_bad);
        Ok(files.read_watched(rt, skip_bad, |bytes| bar.set(bytes, None))?)
    }
}
