//! What can go wrong.

use std::path::PathBuf;

/// Why a fit could not be set up, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("the name {name:?} is empty, has a bracket or a dot, or is taken")]
    BadName { name: String },

    #[error("no table, group or weight is called {name:?}")]
    UnknownName { name: String },

    #[error("a model has at most {most} weights")]
    TooManyWeights { most: usize },

    #[error("{found} weights were given, and the model has {expected}")]
    WeightCount { found: usize, expected: usize },

    #[error("{name} is {value}, and must be {allowed}")]
    Setting { name: String, value: f64, allowed: &'static str },

    #[error("there is no memory for another {bytes} bytes of folded samples")]
    OutOfMemory { bytes: usize },

    #[error("no sample of any weight is left to train on")]
    NoSamples,

    #[error(
        "sample {index} (from 0) has the target {target} and the weight {weight}, which this loss does not take"
    )]
    BadLabel { index: usize, target: f32, weight: f32 },

    #[error(
        "the loss or its gradient is not finite: the model overflows, divides by zero or leaves the domain of ln or pow"
    )]
    NotFinite,

    #[error(
        "the samples fold into {found} different programs, and a GPU takes {most}; use the CPU"
    )]
    TooManyPrograms { found: usize, most: usize },

    #[error(
        "{count} of the weights have no gradient at the start, and no other values were found that give them one: {first}"
    )]
    DeadWeights { count: usize, first: String },

    #[error("Gauss-Newton takes at most {most} weights, and the model has {found}; use Adam")]
    TooLargeForNewton { found: usize, most: usize },

    #[error("{}: {cause}", warpline_io::escaped(path))]
    Checkpoint { path: PathBuf, cause: CheckpointFault },

    #[error("the checkpoint is from a run that differs in {what}")]
    OtherRun { what: &'static str },

    #[error(transparent)]
    Runtime(#[from] warpline::Error),

    #[error(transparent)]
    Solver(#[from] warpline_linalg::Error),
}

/// Why a checkpoint's file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum CheckpointFault {
    #[error(transparent)]
    Io(#[from] std::io::Error),

    #[error(transparent)]
    Output(warpline_io::Cause),

    #[error("this is not a whole checkpoint: {0}")]
    Malformed(#[source] Box<dyn std::error::Error + Send + Sync>),

    #[error("a checkpoint from a pipe may have at most 64 MiB")]
    TooLong,

    #[error("the checkpoint has version {found}, and this release reads version {known}")]
    Version { found: u64, known: u64 },

    #[error("the checkpoint is damaged: it fails its checksum, or holds values that no run has")]
    Damaged,
}

pub(crate) fn require(
    is_allowed: bool,
    name: &str,
    value: f64,
    allowed: &'static str,
) -> crate::Result<()> {
    if is_allowed { Ok(()) } else { Err(Error::Setting { name: name.into(), value, allowed }) }
}
