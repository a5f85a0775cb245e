//! A Rust engine in the tuner's own process.

mod symbol;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use warpline_eval::Engine;
use warpline_eval::tables::Tables;
use warpline_fit::{Mode, Model, Parameters, Real, Weights};

use self::symbol::{Counter, Symbol};
use super::recording::{Record, Recording, Visit};
use super::spec::EngineSpec;
use super::{EngineError, Result};
use crate::{Position, Schema};

/// Records a FEN's evaluation, and if asked gives the engine's own too.
type Evaluate = dyn Fn(&str, Option<&mut i32>) -> Result<Symbol, String> + Send + Sync;

/// An [`Engine`]'s evaluation as a model. If the engine refuses a position or panics, the fit fails
/// with that position's FEN.
#[derive(Clone)]
pub struct LinkedEngine {
    spec: Arc<EngineSpec>,
    evaluate: Arc<Evaluate>,
}

impl LinkedEngine {
    /// The model's default weights are those in the engine's source.
    pub fn new<E: Engine>() -> Result<Self> {
        let mut spec = EngineSpec::new(E::NAME, E::VIEW);
        let refusal = |flaw| EngineError::Tables { name: E::NAME, flaw };
        for table in E::Weights::declarations() {
            if let Some(group) = table.begins_group {
                spec.begin_group(group).map_err(refusal)?;
            }
            let values = Vec::from_iter(table.values.into_iter().map(f64::from));
            spec.add(table.name, &table.shape, table.has_pairs, &values).map_err(refusal)?;
        }
        let weights = E::Weights::filled::<Symbol>(&mut Counter(0));
        let evaluate = move |fen: &str, own: Option<&mut i32>| {
            let board = E::board(fen).map_err(|cause| cause.to_string())?;
            own.into_iter().for_each(|own| *own = E::play(&board));
            Ok(E::evaluate(&weights, &board))
        };
        Ok(Self { spec: spec.into(), evaluate: Arc::new(evaluate) })
    }

    /// For reading and writing its weights.
    pub fn schema(&self) -> Schema {
        self.spec.schema()
    }

    fn record<R>(
        &self,
        position: &Position,
        mut own: Option<i32>,
        then: impl FnOnce(Recording<'_>, Option<i32>) -> R,
    ) -> Result<R> {
        let (fen, spec) = (position.fen(), &*self.spec);
        symbol::start();
        let output = match catch_unwind(AssertUnwindSafe(|| (self.evaluate)(&fen, own.as_mut()))) {
            Ok(Ok(output)) => output,
            Ok(Err(cause)) => return Err(EngineError::Board { fen, cause }),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let message = text.or(panic.downcast_ref().copied()).unwrap_or("no message").into();
                return Err(EngineError::Panic { fen, message });
            }
        };
        let is_flipped = spec.is_flipped(position);
        let show = |formula: &_| then(Recording { spec, formula, inputs: &[], is_flipped }, own);
        Ok(symbol::finish(output, show))
    }
}

impl Model for LinkedEngine {
    type Sample = Position;

    fn parameters(&self) -> &Parameters {
        &self.spec.parameters
    }

    fn predict<M: Mode>(&self, weights: Weights<'_, M>, position: &Position) -> Real<M> {
        let prediction = self.record(position, None, |recording, _| recording.predict(weights));
        // A model can only fail by unwinding. `resume_unwind` prints nothing, and the task's error
        // carries the text.
        prediction.unwrap_or_else(|error| resume_unwind(Box::new(error.to_string())))
    }
}

impl Record for LinkedEngine {
    fn spec(&self) -> &EngineSpec {
        &self.spec
    }

    fn record_each(&self, positions: &[Position], visit: Visit<'_>) -> Result<()> {
        for position in positions {
            let show =
                |recording: Recording<'_>, own: Option<i32>| visit(recording, own.map(f64::from));
            if self.record(position, Some(0), show)?.is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl std::fmt::Debug for LinkedEngine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Linked").field(&self.spec.name).finish()
    }
}
