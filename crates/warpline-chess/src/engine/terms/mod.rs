//! The terms format: recordings as text. `docs/tuning/terms.md` defines it.

mod blocks;
mod files;
mod formula;
mod head;
mod inputs;
mod parse;
mod record;
mod store;
mod tables;
mod words;

pub(super) use self::blocks::{Block, Blocks};
pub use self::files::{Terms, TermsFiles};
pub(super) use self::formula::ParsedFormula;
pub(super) use self::head::{Head, HeadReader};
pub(super) use self::record::{Record, RecordReader};
pub(super) use self::store::Store;
pub use self::store::{Recorded, TermsModel};
pub(super) use self::words::{content, number};
use super::TermsFlaw;

/// The bytes of a line, a head or a record.
const MAX_RECORD_BYTES: usize = 16 << 20;
