//! Tuning an author's own evaluation.
//!
//! Every kind of engine yields a [`recording`] of each position: one that is [`linked`] in makes it
//! in memory, and a [`program`] prints it as [`terms`], which a file may hold too. A recording is
//! run again on the fit's numbers to be tuned, and on intervals to be [checked](check).

mod batches;
mod check;
mod error;
mod flaw;
mod linked;
mod program;
mod program_error;
mod recording;
mod spec;
mod terms;

pub use self::check::{Asymmetry, Check, Comparison, Findings};
pub use self::error::EngineError;
pub use self::flaw::TermsFlaw;
pub use self::linked::LinkedEngine;
pub use self::program::{Program, ProgramEngine};
pub use self::program_error::{ProgramError, ProgramFault};
pub use self::recording::Recorder;
pub use self::terms::{Recorded, Terms, TermsFiles, TermsModel};

type Result<T, E = EngineError> = std::result::Result<T, E>;
