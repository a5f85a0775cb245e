//! Reads labelled chess positions, and tunes evaluations on them.
//!
//! | To | Start at |
//! |---|---|
//! | turn PGN into labelled positions | [`Extraction`] |
//! | read files of those | [`Reader`] |
//! | get an evaluation | [`Psqt`] and [`Classic`], or an engine's own: [`LinkedEngine`], [`ProgramEngine`], [`TermsFiles`] |
//! | compare that with the engine's own | [`Check`] |
//! | tune it | [`Tuning`] |
//! | keep the weights | [`Schema`] for files of their own, and [`Source`] for an engine's code |
//!
//! An `…Error` names the file or the program. Its cause is a `…Fault` of that as a whole, or a
//! `…Flaw` in one line, record or game.

mod engine;
mod games;
mod labels;
mod model;
mod parallel;
mod position;
mod ranks;
mod read;
mod tune;
mod weights;

pub use cozy_chess::{Color, Piece, Square};
pub use engine::{
    Asymmetry, Check, Comparison, EngineError, Findings, LinkedEngine, Program, ProgramEngine,
    ProgramError, ProgramFault, Recorded, Recorder, Terms, TermsFiles, TermsFlaw, TermsModel,
};
pub use games::{BadGame, ExtractError, Extracted, Extraction, GameCounts, GameFlaw, Viewpoint};
pub use labels::{Labelled, Labels};
pub use model::{Classic, Psqt};
pub use position::Position;
pub use read::{BadEntry, Dataset, Entry, FileFault, FileSummary, Flaw, Form, ReadError, Reader};
pub use tune::{
    BadLabels, Criterion, Fit, KSource, Losses, Origin, RareWeight, TuneError, TuneOutcome, Tuned,
    Tuning,
};
pub use weights::source::{Rewritten, Source, SourceError, SourceFault, SourceSurvey};
pub use weights::{SavedWeights, Schema, WeightsError, WeightsFault, WeightsFormat};
