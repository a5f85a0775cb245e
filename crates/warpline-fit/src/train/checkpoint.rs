//! A run between two epochs, and its file.

use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use warpline_io::{Cause, Input, Kind, Output};

use super::{Setup, State, Training};
use crate::{CheckpointFault, Error, Loss, Result};

const VERSION: u64 = 1;
/// The bytes that are read of a file without a length, which may be endless.
const MAX_PIPED: u64 = 64 << 20;
/// The relative tolerances of the loss and of the gradient's norm. They cover what another place or
/// number of threads changes, with the gradient's `f32` sums.
const TOLERANCES: [f64; 2] = [2e-5, 2e-3];

/// A run between two epochs, from [`Trainer::checkpoint`](crate::Trainer::checkpoint).
#[derive(Clone, Debug)]
pub struct Checkpoint(pub(super) Run);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Run {
    pub settings: Training,
    pub identity: Fingerprint,
    pub state: State,
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    warpline_checkpoint: u64,
    #[serde(default)]
    crc32: u32,
    run: Option<Box<RawValue>>,
}

/// Identifies a run's model and samples. The fields' names are part of the file format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    loss: Loss,
    samples: [usize; 2],
    #[serde(default)]
    has_scattered_groups: bool,
    weights: usize,
    /// The CRC-32 of each weight's start and limits.
    tethers: u32,
    /// The training loss and the length of its gradient, at the start.
    start: [f64; 2],
}

impl Fingerprint {
    pub fn of(setup: &Setup<'_>) -> Result<Self> {
        let Setup { objective, limits, .. } = setup;
        let (loss, gradient) = objective.gradient(&setup.start())?;
        Ok(Self {
            loss: objective.loss,
            samples: [objective.training_samples(), objective.holdout_samples()],
            has_scattered_groups: objective.has_scattered_groups(),
            weights: limits.len(),
            tethers: crc32fast::hash(bytemuck::cast_slice(limits)),
            start: [loss, gradient.into_iter().fold(0.0, f64::hypot)],
        })
    }
}

impl Run {
    /// The state, if this is the run that the arguments describe.
    pub fn into_state(self, ours: Training, identity: &Fingerprint) -> Result<State> {
        self.check_is(ours, identity).map(|()| self.state)
    }

    fn check_is(&self, ours: Training, identity: &Fingerprint) -> Result<()> {
        let Self { settings: theirs, identity: saved, state } = self;
        // At an optimum, the gradient is all rounding.
        let margin = TOLERANCES[0] * identity.start[0].abs() * identity.loss.scale().abs();
        let is_near = |i: usize, margin: f64| {
            (saved.start[i] - identity.start[i]).abs()
                <= TOLERANCES[i] * saved.start[i].abs() + margin
        };
        let checks = [
            (saved.weights == identity.weights && state.has_len(saved.weights), "its model"),
            (saved.samples == identity.samples, "its samples or its holdout"),
            (saved.tethers == identity.tethers, "its starting, frozen or bounded weights"),
            (theirs.seed == ours.seed, "its seed"),
            (saved.loss == identity.loss, "its loss function or that function's scale"),
            (is_near(0, 0.0) && is_near(1, margin), "its samples, its labels or its model"),
            (theirs.optimizer == ours.optimizer, "its optimiser"),
            ((theirs.rate, theirs.schedule) == (ours.rate, ours.schedule), "its rate or schedule"),
            (theirs.batch == ours.batch, "its batch"),
            ((theirs.ridge, theirs.decay) == (ours.ridge, ours.decay), "its ridge or weight decay"),
        ];
        let difference = checks.into_iter().find(|(is_same, _)| !is_same);
        difference.map_or(Ok(()), |(_, what)| Err(Error::OtherRun { what }))
    }
}

impl Checkpoint {
    /// A checkpoint's file, of any run.
    pub const KIND: Kind = Kind::new("a checkpoint", starts_as_checkpoint);

    /// The epochs that the run has done.
    pub fn epochs(&self) -> u64 {
        self.0.state.epochs
    }

    /// Whether the run holds out [scattered groups](crate::Problem::scattered_groups).
    pub fn has_scattered_groups(&self) -> bool {
        self.0.identity.has_scattered_groups
    }

    /// Fails with [`Error::OtherRun`] unless both are of one run, at whatever epochs.
    pub fn check_same_run(&self, other: &Self) -> Result<()> {
        self.0.check_is(other.0.settings, &other.0.identity)
    }

    /// Replaces the file at once, or else leaves it as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_to(&Output::new(path).map_err(write_error)?).map(drop)
    }

    /// The same for any output. Returns the file's name.
    pub fn save_to(&self, output: &Output) -> Result<PathBuf> {
        let fault =
            |error| Error::Checkpoint { path: output.path().into(), cause: malformed(error) };
        output.write(self.text().map_err(fault)?.as_bytes()).map_err(write_error)
    }

    /// Reads what [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::read(path).map_err(|cause| Error::Checkpoint { path: path.into(), cause })
    }

    fn text(&self) -> serde_json::Result<String> {
        let run = serde_json::value::to_raw_value(&self.0)?;
        let crc32 = crc32fast::hash(run.get().as_bytes());
        let envelope = Envelope { warpline_checkpoint: VERSION, crc32, run: Some(run) };
        Ok(serde_json::to_string(&envelope)? + "\n")
    }

    /// Parses as it reads, so that a wrong file is refused at its first wrong byte, however long it is.
    fn read(path: &Path) -> Result<Self, CheckpointFault> {
        let most = warpline_io::length(path)?.unwrap_or(0).max(MAX_PIPED);
        let text = Input::open(path)?.decode()?;
        if !starts_as_checkpoint(text.start()) {
            return Err(CheckpointFault::Malformed("it does not start as one does".into()));
        }
        let mut text = text.take(most + 1);
        let envelope = serde_json::from_reader(BufReader::new(&mut text));
        if text.limit() == 0 {
            return Err(CheckpointFault::TooLong);
        }
        let Envelope { warpline_checkpoint: found, crc32, run } = envelope.map_err(malformed)?;
        if found != VERSION {
            return Err(CheckpointFault::Version { found, known: VERSION });
        }
        let run = run.filter(|run| crc32fast::hash(run.get().as_bytes()) == crc32);
        let run: Run =
            serde_json::from_str(run.ok_or(CheckpointFault::Damaged)?.get()).map_err(malformed)?;
        if run.state.is_valid() { Ok(Self(run)) } else { Err(CheckpointFault::Damaged) }
    }
}

fn starts_as_checkpoint(start: &[u8]) -> bool {
    let keys = start.trim_ascii_start().strip_prefix(b"{");
    keys.is_some_and(|keys| keys.trim_ascii_start().starts_with(b"\"warpline_checkpoint\""))
}

fn malformed(error: serde_json::Error) -> CheckpointFault {
    if error.is_io() {
        CheckpointFault::Io(error.into())
    } else {
        CheckpointFault::Malformed(error.into())
    }
}

fn write_error(error: warpline_io::Error) -> Error {
    let cause = match error.cause {
        Cause::Io(error) => CheckpointFault::Io(error),
        other => CheckpointFault::Output(other),
    };
    Error::Checkpoint { path: error.path, cause }
}
