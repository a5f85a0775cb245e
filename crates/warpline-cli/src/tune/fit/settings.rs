//! The flags that say what is minimised, and how.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use warpline_chess::{Criterion, Tuning};
use warpline_fit::{Optimizer, Schedule};

use crate::failure::{Failure, Result, name};
use crate::tune::values::{K, LARGEST, fraction, holdout, k, not_negative, number, positive};

/// What is left of the rate at the end of a cosine.
const COSINE_END: f64 = 0.01;

#[derive(clap::Args)]
#[command(next_help_heading = "Training")]
pub struct Settings {
    /// The K in 1 / (1 + exp(-K * eval / 400)), or auto to find it [default: that of
    /// --init FILE, or auto]
    #[arg(long, value_parser = k, allow_negative_numbers = true)]
    pub k: Option<K>,

    /// The loss
    #[arg(long, default_value = "squared")]
    loss: Loss,

    /// The share of a target that comes from the search's score, and not from the result
    #[arg(long, value_name = "FRACTION", default_value = "0", value_parser = fraction)]
    blend: f64,

    /// Count each position of this file W times; may be repeated
    #[arg(long = "weight", value_name = "FILE=W", value_parser = file_weight)]
    weights: Vec<(PathBuf, f32)>,

    /// The fraction to keep from training [default: 0.1, and at most 400,000 positions]
    #[arg(long, value_name = "FRACTION", value_parser = holdout, allow_negative_numbers = true)]
    pub holdout: Option<f64>,

    /// Add L times the squared distance from the starting weights to the loss [default: a pull that is
    /// chosen on the held-out games]
    #[arg(long, value_name = "L", value_parser = not_negative, allow_negative_numbers = true)]
    ridge: Option<f64>,

    /// Run exactly N epochs and keep the last weights [default: stop when nothing is gained, and
    /// keep the most cautious of the best]
    #[arg(long, value_name = "N")]
    pub epochs: Option<u64>,

    /// What takes the steps
    #[arg(long, default_value = "auto")]
    optimizer: Method,

    /// One rate for all of Adam's weights, constant without --schedule [default: one for each weight,
    /// falling on a plateau]
    #[arg(long, value_name = "R", value_parser = positive, allow_negative_numbers = true)]
    lr: Option<f64>,

    /// How the rate changes: plateau, constant, cosine, cosine:EPOCHS or step:EPOCHS:FACTOR
    #[arg(long, value_parser = schedule)]
    schedule: Option<ScheduleFlag>,

    /// The positions in one of Adam's steps, or all [default: 16384]
    #[arg(long, value_name = "N|all", value_parser = batch)]
    batch: Option<usize>,

    /// AdamW's decay: each step takes the rate times this of every weight
    #[arg(long, value_name = "D", value_parser = not_negative, allow_negative_numbers = true)]
    weight_decay: Option<f64>,

    /// Shifts the held-out positions and shuffles the batches
    #[arg(long, value_name = "N", default_value = "0")]
    pub seed: u64,

    /// How the model is differentiated
    #[arg(long, default_value = "folded")]
    pub mode: Mode,

    /// In tape mode, the positions that a thread's tape holds before it is flushed [default: 4]
    #[arg(long, value_name = "N")]
    chunk: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Loss {
    Squared,
    CrossEntropy,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// Adam if one of its flags is given, and else Gauss-Newton unless that would take far longer
    Auto,
    Adam,
    /// Damped Gauss-Newton; an epoch is one step
    Newton,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Mode {
    /// Run it once for each position, and keep sparse rows
    Folded,
    /// Run it in every epoch, on the CPU: slower, in less memory
    Tape,
}

#[derive(Clone, Copy)]
enum ScheduleFlag {
    Known(Schedule),
    CosineOverRun,
}

impl Settings {
    /// `inputs` are the position files.
    pub fn tuning(&self, inputs: &[&Path]) -> Result<Tuning> {
        let schedule = match (self.schedule, self.epochs) {
            (None, _) => None,
            (Some(ScheduleFlag::Known(schedule)), _) => Some(schedule),
            (Some(ScheduleFlag::CosineOverRun), Some(epochs)) => Some(cosine(epochs.max(1))),
            (Some(ScheduleFlag::CosineOverRun), None) => {
                let cause = "cosine needs a length: give --epochs, or cosine:EPOCHS".into();
                return Err(Failure::Flag { flag: "--schedule", cause });
            }
        };
        let criterion = match self.loss {
            Loss::Squared => Criterion::Squared,
            Loss::CrossEntropy => Criterion::CrossEntropy,
        };
        Ok(Tuning::new()
            .criterion(criterion)
            .k(self.k.and_then(|K(k)| k))
            .blend(self.blend)
            .file_weights(self.file_weights(inputs)?)
            .holdout(self.holdout)
            .ridge(self.ridge)
            .seed(self.seed)
            .epochs(self.epochs)
            .optimizer(self.optimizer())
            .rate(self.lr)
            .schedule(schedule)
            .batch(self.batch)
            .weight_decay(self.weight_decay)
            .chunk(self.chunk.map(usize::from)))
    }

    pub fn optimizer(&self) -> Optimizer {
        match self.optimizer {
            Method::Auto => Optimizer::Auto,
            Method::Adam => Optimizer::Adam,
            Method::Newton => Optimizer::Newton,
        }
    }

    fn file_weights(&self, inputs: &[&Path]) -> Result<Vec<f32>> {
        let mut weights = vec![1.0; inputs.len()];
        for (path, weight) in &self.weights {
            let is_meant =
                |&at: &usize| inputs[at] == path || warpline_io::is_same_file(inputs[at], path);
            let meant: Vec<_> = (0..inputs.len()).filter(is_meant).collect();
            if meant.is_empty() {
                let cause = format!("{} is not among the position files", name(path));
                return Err(Failure::Flag { flag: "--weight", cause });
            }
            meant.into_iter().for_each(|at| weights[at] = *weight);
        }
        Ok(weights)
    }
}

fn batch(text: &str) -> Result<usize, &'static str> {
    let size = if text == "all" { Ok(NonZeroUsize::MAX) } else { text.parse() };
    size.map(usize::from).map_err(|_| "it must be all, or a whole number above 0")
}

fn file_weight(text: &str) -> Result<(PathBuf, f32), String> {
    let (path, weight) = text.rsplit_once('=').ok_or("it must be like games.epd=0.5")?;
    Ok((path.into(), number(weight, 0.0..=LARGEST, "FILE=W, with W from 0 to 1e9")? as f32))
}

fn schedule(text: &str) -> Result<ScheduleFlag, String> {
    let epochs = |text: &str| {
        text.parse::<NonZeroU64>()
            .map(u64::from)
            .map_err(|_| "EPOCHS must be a whole number above 0")
    };
    Ok(ScheduleFlag::Known(match *text.split(':').collect::<Vec<_>>() {
        ["plateau"] => Schedule::Plateau,
        ["constant"] => Schedule::Constant,
        ["cosine"] => return Ok(ScheduleFlag::CosineOverRun),
        ["cosine", length] => cosine(epochs(length)?),
        ["step", every, factor] => {
            let factor = number(factor, 0.0..=1.0, "step:EPOCHS:FACTOR, with FACTOR from 0 to 1")?;
            Schedule::Stepped { every: epochs(every)?, factor }
        }
        _ => {
            return Err(
                "it must be plateau, constant, cosine[:EPOCHS] or step:EPOCHS:FACTOR".into()
            );
        }
    }))
}

fn cosine(epochs: u64) -> Schedule {
    Schedule::Cosine { warmup: 0, steps: epochs, last: COSINE_END }
}
