//! Why a source cannot take the weights.

use std::fmt;
use std::path::PathBuf;

use warpline_io::escaped;

/// A fault, and where it is. Its message has a line more for each of the [others](Self::others).
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {cause}{others}", listed(paths), line.map_or(String::new(), |line| format!(", line {line}")))]
#[non_exhaustive]
pub struct SourceError {
    /// The file that has it, or all of them if it lies in none.
    pub paths: Vec<PathBuf>,
    /// Counted from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub cause: SourceFault,
    others: Box<Others>,
}

#[derive(Debug, Default)]
struct Others(Vec<SourceError>);

impl fmt::Display for Others {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|other| write!(formatter, "\n{other}"))
    }
}

impl SourceError {
    /// All else that is wrong with the sources.
    pub fn others(&self) -> &[Self] {
        &self.others.0
    }

    pub(super) fn new(paths: Vec<PathBuf>, line: Option<usize>, cause: SourceFault) -> Self {
        Self { paths, line, cause, others: Box::default() }
    }

    /// Fails with all of these, if there are any.
    pub(super) fn all(errors: Vec<Self>) -> Result<(), Self> {
        let mut errors = errors.into_iter();
        let Some(first) = errors.next() else { return Ok(()) };
        Err(Self { others: Others(errors.collect()).into(), ..first })
    }
}

/// Why weights could not be put into a source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum SourceFault {
    #[error(transparent)]
    Io(#[from] std::io::Error),

    #[error("a source must be Rust or C++, with a name that ends in .rs, .h, .cpp or the like")]
    Language,

    #[error("this is not a regular file")]
    NotAFile,

    #[error("a source may have at most 16 MiB")]
    TooLong,

    #[error("a source may have at most a million tokens; move the tables to a file of their own")]
    TooManyTokens,

    #[error("this is UTF-16 or no text at all; save it as UTF-8")]
    NotText,

    #[error("found no definition with a value for {}; a table may be absent only if it is frozen", tables.join(", "))]
    Missing { tables: Vec<String> },

    #[error("the table {table} may be defined here or at {}, line {line}", escaped(other))]
    Ambiguous { table: String, other: PathBuf, line: usize },

    #[error("this would be both the table {first} and the table {second}")]
    Shared { first: String, second: String },

    #[error(
        "the table {table} has `{found}`, which is neither a number nor a constant; write its value, or freeze it"
    )]
    NotPlain { table: String, found: String },

    #[error("the table {table} has `{name}`, which no source defines; add the file that does")]
    Undefined { table: String, name: String },

    #[error("the table {table} has `{name}`, which has several definitions")]
    Redefined { table: String, name: String },

    #[error(
        "the table {table} has `{found}`, and nothing shows that its value is the number in it; add the file that defines the macro, or write the value"
    )]
    Wrapped { table: String, found: String },

    #[error("the table {table} has the list `{name}`, which is used twice; write it out")]
    SharedList { table: String, name: String },

    #[error("the table {table} is made from the table {other}, and would change with it")]
    Derived { table: String, other: String },

    #[error("the next enumerator would change with the table {table}; give that one a value")]
    Followed { table: String },

    #[error("the table {table} has a line of the preprocessor's in it")]
    Directive { table: String },

    #[error("the table {table} has another shape: it must be {expected}, and here {found}")]
    Shape { table: String, expected: String, found: String },

    #[error("the table {table} has no numbers, and its type does not show how to write them out")]
    Unwritten { table: String },

    #[error(
        "the table {table} has the engine's numbers in another order than the engine gives them"
    )]
    Reordered { table: String },

    #[error("{name} would be {value:.0}, and its type holds only {least} to {most}")]
    Overflow { name: String, value: f64, least: i64, most: i64 },

    #[error("{found} weights were given, and the model has {expected}")]
    WeightCount { found: usize, expected: usize },
}

/// The most faults that are reported of one table.
pub const MAX_FAULTS: usize = 16;

/// A byte of one of the sources.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub file: usize,
    pub byte: usize,
}

/// What is wrong with a part of a table, whose text most of them quote.
#[derive(Debug, PartialEq)]
pub enum Flaw {
    NotPlain(String),
    Undefined(String),
    Redefined(String),
    Wrapped(String),
    SharedList(String),
    Directive,
    /// With what the part is instead.
    Shape(String),
    Unwritten,
}

/// A flaw, and where it is.
pub type FlawAt = (Location, Flaw);

impl Flaw {
    pub fn of(self, table: &warpline_fit::Table) -> SourceFault {
        let dims: String = table.shape.iter().map(|dim| format!("[{dim}]")).collect();
        let entry = if table.has_pairs { "pair" } else { "number" };
        let expected =
            if dims.is_empty() { format!("one {entry}") } else { format!("{dims} {entry}s") };
        let table = table.name.clone();
        match self {
            Self::NotPlain(found) => SourceFault::NotPlain { table, found },
            Self::Undefined(name) => SourceFault::Undefined { table, name },
            Self::Redefined(name) => SourceFault::Redefined { table, name },
            Self::Wrapped(found) => SourceFault::Wrapped { table, found },
            Self::SharedList(name) => SourceFault::SharedList { table, name },
            Self::Directive => SourceFault::Directive { table },
            Self::Shape(found) => SourceFault::Shape { table, expected, found },
            Self::Unwritten => SourceFault::Unwritten { table },
        }
    }
}

fn listed(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(escaped)).join(", ")
}
