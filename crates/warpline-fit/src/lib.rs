//! Fits a model's weights to samples by automatic differentiation, on CPUs and GPUs.
//!
//! A [`Model`] is one function from weights and a sample to a prediction. A [`Problem`] makes an
//! [`Objective`] of it and its samples, and a [`Trainer`] finds that objective's minimum.
//!
//! ```
//! use warpline_fit::{Label, Loss, Mode, Model, Parameters, Problem, Real, Scalars};
//! use warpline_fit::{Training, Weights};
//!
//! struct Line(Parameters, Scalars);
//!
//! impl Model for Line {
//!     type Sample = (f64, f32);
//!
//!     fn parameters(&self) -> &Parameters {
//!         &self.0
//!     }
//!
//!     fn predict<M: Mode>(&self, weights: Weights<'_, M>, &(x, _): &Self::Sample) -> Real<M> {
//!         weights.scalar(self.1, 0) * x + weights.scalar(self.1, 1)
//!     }
//! }
//!
//! let mut parameters = Parameters::new();
//! let line = parameters.scalars("all", "line", &[2], |_| 0.0)?;
//! let samples = vec![(0.0, 1.0), (1.0, 4.0), (2.0, 7.0)];
//!
//! let rt = warpline::Runtime::new()?;
//! let (model, label) = (Line(parameters.clone(), line), |&(_, y): &_| Label::new(y));
//! let objective = Problem::new(Loss::Squared).fold(&rt, model, samples, label)?;
//! let weights = Training::new().start(&objective, &parameters)?.finish()?;
//! assert!((weights[0] - 3.0).abs() < 1e-4 && (weights[1] - 1.0).abs() < 1e-4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cpu;
mod device;
mod error;
mod fold;
mod model;
mod objective;
mod samples;
mod tape;
mod train;

pub use error::{CheckpointFault, Error};
pub use model::{Mode, Model, Pair, Pairs, Parameters, Real, Scalars, Table, Weights};
pub use objective::{Gain, Objective, Problem};
pub use samples::{Label, Loss};
pub use tape::{Branching, Taped, predict};
pub use train::{Checkpoint, Optimizer, Progress, Schedule, Trainer, Training};

/// The result of this crate's calls.
pub type Result<T, E = Error> = std::result::Result<T, E>;
