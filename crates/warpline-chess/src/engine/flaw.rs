//! What can be wrong with text in the terms format.

use crate::Flaw;

/// What is wrong with a line in the terms format.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum TermsFlaw {
    #[error("the first line must be `warpline-terms 1`, and is `{0}`")]
    NotTerms(String),

    #[error("there is nothing, where the first line must be `warpline-terms 1`")]
    Empty,

    #[error("the terms have version `{0}`, and this release reads version 1")]
    Version(String),

    #[error("expected {expected}, and found {}", quoted(found))]
    Expected { expected: &'static str, found: String },

    #[error("`{0}` comes twice")]
    Twice(String),

    #[error("`{0}` names both a group and a table; rename the group")]
    GroupIsTable(String),

    #[error("the head declares no weights; give it a line of `pairs` or `numbers`")]
    NoWeights,

    #[error("`{0}` is beyond the limits of 1,048,576 entries, 4,096 tables and 8 dimensions")]
    TooLarge(String),

    #[error("`{table}` has {found} values, and its shape needs {expected}")]
    ValueCount { table: String, found: usize, expected: usize },

    #[error("the table `{0}` must come before the formula that names it")]
    LateTable(String),

    #[error("this head is not the same as the first, which has {} here", quoted(.0))]
    OtherHead(String),

    #[error("`{0}` is not a weight that the head declares")]
    UnknownWeight(String),

    #[error("`{weight}` is no entry of {table}")]
    OutOfRange { weight: String, table: String },

    #[error("`{0}` is a number, and has no halves")]
    NotAPair(String),

    #[error("`{0}` has pairs, so the formula needs `{0}.mg` or `{0}.eg`")]
    NeedsHalf(String),

    #[error("there is no function `{name}` of {count} arguments")]
    UnknownFunction { name: String, count: usize },

    #[error("the formula has over 65,536 operations, or is nested over 128 deep")]
    VastFormula,

    #[error("the formula has no sum or constant `{0}`")]
    UnknownInput(String),

    #[error(
        "without a formula there is only `sum score`, `phase`, `scale` and `offset`, and no `{0}`"
    )]
    NotLinear(String),

    #[error("the record has no `sum {0}` or `const {0}`; a sum may be empty")]
    MissingInput(String),

    #[error("the phase is {0}, and must be from 0 to 1; write it as a fraction, such as 17/24")]
    Phase(f32),

    #[error("the record has no `result`, and no FEN with a label")]
    NoResult,

    #[error("the record needs a FEN, since the view is the mover's")]
    NoFen,

    #[error("the record's `result` is not the label of its FEN")]
    TwoResults,

    #[error("there are more records than positions")]
    ExtraRecord,

    #[error("the record has no `end`")]
    Unended,

    #[error("a line or a record is longer than 16 MiB")]
    TooLong,

    #[error("no record ends within the next 16 MiB; is this a file of terms?")]
    NoEnd,

    #[error(transparent)]
    Position(#[from] Flaw),
}

impl TermsFlaw {
    #[cold]
    pub(super) fn expected(expected: &'static str, found: &[u8]) -> Self {
        Self::Expected { expected, found: crate::read::excerpt(found) }
    }
}

fn quoted(text: &str) -> String {
    if text.is_empty() { "nothing".into() } else { format!("`{text}`") }
}
