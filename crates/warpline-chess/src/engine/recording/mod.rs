//! How one position's evaluation depends on the weights.

mod formula;
mod inputs;
mod interval;
mod predict;
mod run;
mod usage;

use std::ops::ControlFlow;

pub use self::formula::{Formula, Op, Operand};
pub use self::inputs::{Input, Part, Term};
pub use self::interval::Interval;
use super::Result;
use super::spec::EngineSpec;
use crate::Position;

#[derive(Clone, Copy)]
pub struct Recording<'a> {
    pub spec: &'a EngineSpec,
    pub formula: &'a Formula,
    /// Starts with the formula's [`Input`]s.
    pub inputs: &'a [u32],
    /// Whether it scores for Black.
    pub is_flipped: bool,
}

/// Gets a position's recording, and the engine's own evaluation of it.
pub type Visit<'a> = &'a mut dyn FnMut(Recording<'_>, Option<f64>) -> ControlFlow<()>;

/// An engine that can be asked about any position: a [`LinkedEngine`](super::LinkedEngine) or a
/// [`ProgramEngine`](super::ProgramEngine). The trait is sealed.
pub trait Recorder: Record {}

impl<T: Record> Recorder for T {}

#[doc(hidden)]
pub trait Record: Sync {
    fn spec(&self) -> &EngineSpec;

    /// Visits the positions in their order.
    fn record_each(&self, positions: &[Position], visit: Visit<'_>) -> Result<()>;
}
