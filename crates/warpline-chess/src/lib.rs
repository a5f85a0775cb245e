//! Reads labelled chess positions, and tunes evaluations on them.
//!
//! | To | Start at |
//! |---|---|
//! | turn PGN into labelled positions | [`Extraction`] |
//! | read files of those | [`Reader`] |
//! | get an evaluation | [`Psqt`] and [`Classic`], or an engine's own: [`Linked`], [`Served`], [`TermsFiles`] |
//! | hold that against the engine | [`Check`] |
//! | tune it | [`Tuning`] |
//! | keep the weights | [`Schema`] for files of their own, and [`Source`] for an engine's code |
//!
//! An `…Error` names the file or the program. Its cause is a `…Fault` of that as a whole, or a
//! `…Flaw` in one line, record or game.

mod engine;
mod games;
mod labels;
mod model;
mod position;
mod ranks;
mod read;
mod threads;
mod tune;
mod weights;

pub use cozy_chess::{Color, Piece, Square};
pub use engine::{
    Asymmetry, Check, Comparison, EngineError, Findings, Linked, Program, ProgramError,
    ProgramFault, Recorded, Recorder, Served, Terms, TermsFiles, TermsFlaw, TermsModel,
};
pub use games::{BadGame, ExtractError, Extracted, Extraction, GameCounts, GameFlaw, Viewpoint};
pub use labels::{Labelled, Labels};
pub use model::{Classic, Psqt};
pub use position::Position;
pub use read::{BadEntry, Dataset, Entry, FileFault, FileSummary, Flaw, Form, ReadError, Reader};
pub use tune::{
    Criterion, Fit, KSource, Losses, Nonsense, Origin, Outcome, RareWeight, TuneError, Tuned,
    Tuning,
};
pub use weights::source::{Rewritten, Source, SourceError, SourceFault, SourceSurvey};
pub use weights::{SavedWeights, Schema, WeightsError, WeightsFault, WeightsFormat};
