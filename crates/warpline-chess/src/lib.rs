//! Reads labelled chess positions, and tunes evaluations on them.

mod engine;
mod games;
mod labels;
mod model;
mod position;
mod ranks;
mod read;
mod tune;
mod weights;

pub use cozy_chess::{BitBoard, Color, Piece, Square};
pub use engine::{
    Asymmetry, Breakdown, Check, Comparison, EngineError, Findings, Linked, Program,
    ProgramFailure, Recorded, Recorder, Replay, Served, Terms, TermsFiles, TermsFlaw,
};
pub use games::{BadGame, ExtractError, Extracted, Extraction, GameCounts, GameFlaw};
pub use labels::{Labelled, Labels};
pub use model::{Classic, Psqt};
pub use position::Position;
pub use read::{BadEntry, Dataset, Entry, FileFault, FileSummary, Flaw, Form, ReadError, Reader};
pub use tune::{Criterion, Fit, KSource, Losses, Outcome, RareWeight, TuneError, Tuned, Tuning};
pub use weights::source::{Rewritten, Source, SourceError, SourceFault};
pub use weights::{Format, SavedWeights, Schema, WeightsError, WeightsFault};
