//! How an engine's program can fail.

use std::fmt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use warpline_io::escaped;

use crate::TermsFlaw;

/// A program's failure, with all that is known of it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct ProgramError {
    /// The path that was given.
    pub program: PathBuf,
    /// What it did.
    pub cause: ProgramFault,
    /// The position at which it did, unless that was before the first or after the last.
    pub fen: Option<String>,
    /// Whether that is sure to be the position. Otherwise it is the first without an answer.
    pub is_located: bool,
    /// The end of what it wrote to its standard error.
    pub stderr: String,
}

/// What a program did wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum ProgramFault {
    #[error("cannot start the program: {0}")]
    Start(#[source] std::io::Error),

    #[error("cannot read the program's output: {0}")]
    Io(#[source] std::io::Error),

    #[error("the program failed with {0}")]
    Failed(ExitStatus),

    #[error("the program ended without an answer")]
    Quit,

    #[error(
        "the program hangs: no answer came in {0:?}; if it is only slow, have it flush each answer"
    )]
    Hung(Duration),

    #[error("the program hangs: it did not exit in {0:?}, although its input had ended")]
    Lingered(Duration),

    #[error("the program's output: {0}")]
    Head(TermsFlaw),

    #[error("line {line} of the program's output: {flaw}")]
    BadOutput { line: u64, flaw: TermsFlaw },
}

impl fmt::Display for ProgramError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", escaped(&self.program), self.cause)?;
        if let Some(fen) = &self.fen {
            let or_later = if self.is_located { "" } else { ", or a later one" };
            write!(f, "\n  position: {fen}{or_later}")?;
        }
        if !self.stderr.is_empty() {
            write!(f, "\n  its stderr:")?;
        }
        self.stderr.lines().try_for_each(|line| write!(f, "\n    {line}"))
    }
}
