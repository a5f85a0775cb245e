//! Why a command failed.

use std::io::ErrorKind;
use std::path::Path;
use std::process::ExitCode;

use warpline_chess::{ExtractError, FileFault, ReadError};
use warpline_io::{Cause, escaped, is_stdout};
use warpline_linalg::file::DealtError;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// A computation failed on these inputs.
    #[error("{inputs}: {cause}{hint}", hint = job_hint(cause))]
    Job { inputs: String, cause: warpline_linalg::Error },

    /// The same for a solve, where the way to go on depends on the flags.
    #[error("{inputs}: {cause}{hint}")]
    Solve { inputs: String, cause: warpline_linalg::Error, hint: &'static str },

    #[error("{0}: the sum of a row overflows, so there is no default right-hand side")]
    RowSumOverflows(String),

    #[error("{inputs}: the solution or its residual is beyond the range of {precision}")]
    OutOfRange { inputs: String, precision: &'static str },

    #[error("{0}{hint}", hint = force_hint(matches!(.0.cause, Cause::OtherKind(_))))]
    Output(#[from] warpline_io::Error),

    #[error("{0}{hint}", hint = force_hint(true))]
    OtherCheckpoint(String),

    /// What went wrong with some outputs, and what became of the rest.
    #[error("{}", .0.join("; "))]
    Unwritten(Vec<String>),

    /// Wrong usage that shows only beside other flags, or beside the model.
    #[error("{flag}: {cause}")]
    Flag { flag: &'static str, cause: String },

    #[error("{inputs}: {cause}")]
    Tune { inputs: String, cause: warpline_chess::TuneError },

    /// An engine, labels, starting weights or a checkpoint failed a check.
    #[error("{inputs}: {cause}")]
    Check { inputs: String, cause: String },

    #[error("{file}: the checkpoint is at epoch {done}, which is beyond --epochs {wanted}")]
    BeyondEpochs { file: String, done: u64, wanted: u64 },

    #[error("interrupted after epoch {epochs}; {}", resume_hint(checkpoint.as_deref()))]
    Paused { epochs: u64, checkpoint: Option<String> },

    #[error(
        "not enough memory: the limit on address space (ulimit -v or -d) leaves none beside the threads"
    )]
    NoAddressSpace,

    #[error("{0}; no source was changed")]
    Sources(Box<Self>),

    #[error(
        "started as {ranks} ranks, but this binary was built without MPI; build it with --features mpi, start it once, or give each rank a job of its own with --independent"
    )]
    NoMpi { ranks: usize },

    #[error("{0}: every rank reads this file, so it cannot be a pipe or a device")]
    SharedPipe(String),

    #[cfg(feature = "mpi")]
    #[error(
        "the programs of ranks 0 and {rank} diverge in {what}; ranks share one job, unless --independent gives each its own"
    )]
    OtherJob { rank: usize, what: String },

    #[cfg(feature = "mpi")]
    #[error("{file}: {cause}")]
    Unreadable { file: String, cause: std::io::Error },

    #[cfg(feature = "mpi")]
    #[error(transparent)]
    Mpi(#[from] warpline_mpi::Error),

    #[error("cannot write the result: {0}")]
    Stdout(#[source] std::io::Error),

    #[error(transparent)]
    File(#[from] warpline_linalg::file::Error),

    #[error(transparent)]
    Model(#[from] warpline_weights::Error),

    #[error("{0}{hint}", hint = positions_hint(.0))]
    Positions(#[from] ReadError),

    #[error("{0}{hint}", hint = games_hint(.0))]
    Games(#[from] ExtractError),

    #[error(transparent)]
    Engine(#[from] warpline_chess::EngineError),

    #[error(transparent)]
    Weights(#[from] warpline_chess::WeightsError),

    #[error(transparent)]
    Source(#[from] warpline_chess::SourceError),

    #[error(transparent)]
    Fit(#[from] warpline_fit::Error),

    #[error(transparent)]
    Runtime(#[from] warpline::Error),
}

impl Failure {
    /// For `map_err`.
    pub fn about(inputs: &str) -> impl Fn(warpline_linalg::Error) -> Self {
        move |cause| Self::Job { inputs: inputs.into(), cause }
    }

    /// For `map_err`, where a file may be at fault. Its error names it already.
    pub fn of_file_or(job: impl Fn(warpline_linalg::Error) -> Self) -> impl Fn(DealtError) -> Self {
        move |error| match error {
            DealtError::File(error) => error.into(),
            DealtError::Tiles(error) => job(error),
        }
    }

    /// Whether the reader of an output on stdout has seen enough, as `head` does.
    pub fn is_closed_stdout(&self) -> bool {
        let (path, error) = match self {
            Self::Output(warpline_io::Error { path, cause: Cause::Io(error), .. }) => {
                (&**path, error)
            }
            Self::File(failure) => match failure.cause() {
                warpline_linalg::file::Cause::Io(error) => (failure.path(), error),
                _ => return false,
            },
            _ => return false,
        };
        error.kind() == ErrorKind::BrokenPipe && is_stdout(path)
    }

    pub fn exit_code(&self) -> ExitCode {
        let is_usage = match self {
            Self::Output(error) => {
                matches!(error.cause, Cause::IsInput(_) | Cause::IsOutput(_) | Cause::OtherKind(_))
            }
            Self::Runtime(error) => matches!(error, warpline::Error::Setting { .. }),
            _ => matches!(self, Self::OtherCheckpoint(_) | Self::Flag { .. }),
        };
        ExitCode::from(if is_usage { 2 } else { 1 })
    }
}

fn job_hint(cause: &warpline_linalg::Error) -> &'static str {
    match cause {
        warpline_linalg::Error::Inexact => " (--precision f64 accepts that)",
        _ => "",
    }
}

fn force_hint(can_force: bool) -> &'static str {
    if can_force { " (--force replaces it)" } else { "" }
}

fn resume_hint(checkpoint: Option<&str>) -> String {
    checkpoint.map_or("no checkpoint could be saved".into(), |checkpoint| {
        format!("to go on, run it again with --resume {checkpoint}")
    })
}

fn skipping_hint(can_skip: bool) -> &'static str {
    if can_skip { " (--skip-bad counts and skips these)" } else { "" }
}

fn positions_hint(error: &ReadError) -> &'static str {
    match error {
        ReadError::File { cause: FileFault::AllNoisy(_), .. } => " (--keep-noisy takes them all)",
        _ => skipping_hint(matches!(error, ReadError::Bad(_))),
    }
}

fn games_hint(error: &ExtractError) -> &'static str {
    match error {
        ExtractError::NoPositions { counts, .. } if counts.forfeits > 0 => {
            " (--keep-forfeits uses forfeited games)"
        }
        _ => skipping_hint(matches!(error, ExtractError::Bad(_))),
    }
}

/// A path for people to read.
pub fn name(path: &Path) -> String {
    escaped(path)
}

pub fn names(paths: &[impl AsRef<Path>]) -> String {
    Vec::from_iter(paths.iter().map(|path| name(path.as_ref()))).join(", ")
}
