//! An engine that is a program of its own.
//!
//! Each batch of positions gets a fresh [`process`], which is sent all its FENs without waiting for
//! answers. So a program need not flush, and nothing is paid for each position but its text.

mod locate;
mod process;
mod recorder;
mod session;
mod timer;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub use self::recorder::ProgramEngine;
use self::session::{LineResult, Listener, SessionError};
use super::{EngineError, ProgramError, ProgramFault, Result, terms};
use crate::{Position, TermsFlaw};

/// A program that reads FENs from its standard input, and answers each.
#[derive(Clone, Debug)]
#[must_use]
pub struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
    timeout: Duration,
}

impl Program {
    /// A bare name is looked for in the current folder, and then on the `PATH`. No shell is involved.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), arguments: Vec::new(), timeout: Duration::from_secs(10) }
    }

    /// What it is started with.
    pub fn arguments(self, arguments: impl IntoIterator<Item: Into<OsString>>) -> Self {
        Self { arguments: arguments.into_iter().map(Into::into).collect(), ..self }
    }

    /// How long it may take for one answer: 10 seconds by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        const YEAR: Duration = Duration::from_secs(365 * 86_400);
        Self { timeout: timeout.min(YEAR), ..self }
    }

    fn command(&self) -> Command {
        let here = Path::new(".").join(&self.path);
        let mut command = Command::new(if here.is_file() { &here } else { &self.path });
        command.args(&self.arguments);
        command
    }

    /// Returns the end of its stderr.
    fn ask(&self, positions: &[Position], listener: &mut Listener<'_>) -> Result<String> {
        let result = self.run_session(positions, self.timeout, listener);
        result.map_err(|error| self.failure(error, positions))
    }

    fn failure(&self, error: SessionError, positions: &[Position]) -> EngineError {
        let has_started = !matches!(error.cause, ProgramFault::Start(_));
        let unanswered = if has_started { &positions[error.answered..] } else { &[] };
        let found = unanswered.first().and_then(|_| self.locate(&error.cause, unanswered));
        let (fen, is_located) =
            (unanswered.get(found.unwrap_or(0)).map(Position::fen), found.is_some());
        let (program, SessionError { cause, stderr, .. }) = (self.path.clone(), error);
        EngineError::Program(ProgramError { program, cause, fen, is_located, stderr }.into())
    }

    /// The answers of a program that prints one number for each position.
    pub(super) fn evaluations(&self, positions: &[Position]) -> Result<Vec<f64>> {
        let mut evaluations = Vec::with_capacity(positions.len());
        self.ask(positions, &mut |line, position| match (terms::content(line), position) {
            ([], _) => Ok(LineResult::Nothing),
            (line, None) => Err(TermsFlaw::expected("no more answers", line)),
            (line, Some(_)) => {
                evaluations.push(terms::number(line)?);
                Ok(LineResult::Answer)
            }
        })?;
        Ok(evaluations)
    }
}
