//! Models that run on a tape, where their numbers have values.

use super::{Taped, without_recording};
use crate::model::check_count;
use crate::{Model, Parameters, Real, Result, Weights};

/// A model that may branch on tuned values, and so can only be [taped](crate::Problem::tape).
/// Every [`Model`] is one.
pub trait Branching: Send + Sync + 'static {
    /// What a prediction is made from.
    type Sample: Clone + Send + Sync + 'static;

    /// The weights that the model has, with their default values.
    fn declared(&self) -> &Parameters;

    /// The prediction for one sample. Its numbers can be compared, and have a
    /// [`value`](Real::value).
    fn run<'t>(&self, weights: Weights<'_, Taped<'t>>, sample: &Self::Sample) -> Real<Taped<'t>>;
}

impl<T: Model> Branching for T {
    type Sample = T::Sample;

    fn declared(&self) -> &Parameters {
        self.parameters()
    }

    #[inline]
    fn run<'t>(&self, weights: Weights<'_, Taped<'t>>, sample: &T::Sample) -> Real<Taped<'t>> {
        self.predict(weights, sample)
    }
}

/// What a model predicts for one sample, in `f64`.
pub fn predict<T: Branching>(model: &T, weights: &[f64], sample: &T::Sample) -> Result<f64> {
    check_count(weights, model.declared().len())?;
    Ok(without_recording(|| model.run(Weights::new(weights), sample).value()))
}
