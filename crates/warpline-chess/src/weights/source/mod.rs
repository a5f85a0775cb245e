//! Putting weights into an engine's own Rust or C++, and changing nothing else there.
//!
//! The files are [lexed](lex) and [outlined](outline), and make up one [program]. Each table is
//! [located](locate) there: its definition is [matched](matching) by its name, and its [type](types)
//! and its [value] are compared with the table's shape, which gives a [slot](slots) for each
//! weight. The new numbers are [edited](edit) into those.

mod columns;
mod edit;
mod error;
mod implicit;
mod lex;
mod limits;
mod literal;
mod locate;
mod matching;
mod outline;
mod program;
mod slots;
mod token;
mod types;
mod value;

use std::fs;
use std::path::{Path, PathBuf};

use warpline_fit::Parameters;

pub use self::error::{SourceError, SourceFault};
use self::locate::{Tables, with_tables};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Language {
    Rust,
    Cpp,
}

impl Language {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "rs" => Some(Self::Rust),
            "h" | "hh" | "hpp" | "hxx" | "c" | "cc" | "cpp" | "cxx" | "inc" | "inl" | "ipp" => {
                Some(Self::Cpp)
            }
            _ => None,
        }
    }
}

/// A file of Rust or C++ that defines some of a model's tables, or constants that they are made of.
///
/// The `parameters` of its functions say which weights are frozen: a table that is wholly so is passed
/// over. Their values should be the engine's, since they tell whether `V(7)` is 7.
///
/// ```
/// use warpline_chess::Source;
///
/// let mut parameters = warpline_fit::Parameters::new();
/// parameters.pairs("pieces", "bishop_pair", &[], |_| [0.0; 2])?;
/// let sources = [Source::new("eval.h", "Score kBishopPair = S(20, 50);  // both colours")?];
/// let rewritten = Source::rewrite(&sources, &parameters, &[24.6, 50.2])?;
/// assert_eq!(rewritten[0].text, b"Score kBishopPair = S(25, 50);  // both colours");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Source {
    path: PathBuf,
    language: Language,
    text: Vec<u8>,
}

/// A source with new weights.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewritten {
    /// All of the file.
    pub text: Vec<u8>,
    /// The tables that have numbers in it, but for the frozen ones.
    pub tables: Vec<String>,
    /// How many of their numbers have another value than before.
    pub changed: usize,
}

/// What an author should know before sources are rewritten.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceSurvey {
    /// The tables whose numbers are not those that the engine was built with.
    pub differing: Vec<String>,
    /// The frozen tables whose numbers are not those that they are frozen at.
    pub stale: Vec<String>,
    /// The constants that will change, and that code outside the tables uses too.
    pub constants: Vec<String>,
}

/// In bytes.
const MAX_SOURCE_BYTES: u64 = 16 << 20;

impl Source {
    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SourceError> {
        let read = |path| match fs::metadata(path)? {
            found if !found.is_file() => Err(SourceFault::NotAFile),
            found if found.len() > MAX_SOURCE_BYTES => Err(SourceFault::TooLong),
            _ => Ok(fs::read(path)?),
        };
        let path = path.as_ref();
        Self::new(path, read(path).map_err(|fault| about([path], fault))?)
    }

    /// The path's extension tells the language.
    pub fn new(path: impl AsRef<Path>, text: impl Into<Vec<u8>>) -> Result<Self, SourceError> {
        let (path, text) = (path.as_ref(), text.into());
        let language = Language::of(path).ok_or_else(|| about([path], SourceFault::Language))?;
        if text.contains(&0) {
            return Err(about([path], SourceFault::NotText));
        }
        Ok(Self { path: path.into(), language, text })
    }

    /// Its bytes, as they were read.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Checks all that [`rewrite`](Self::rewrite) does, but for the values: that the sources define
    /// each table once, in its shape and with numbers that can be written.
    ///
    /// Given the values that the engine was built with, it also finds the tables whose numbers
    /// differ from those. It fails if one has them in another order, since rewriting it would put
    /// them into the wrong places.
    pub fn survey(
        sources: &[Self],
        parameters: &Parameters,
        engines: Option<&[f64]>,
    ) -> Result<SourceSurvey, SourceError> {
        let known = engines.unwrap_or(parameters.values());
        require_count(sources, parameters, known)?;
        with_tables(sources, parameters, known, |tables: Tables<'_>| {
            let (mut differing, mut stale, mut errors) = (Vec::new(), Vec::new(), tables.errors);
            for found in &tables.frozen {
                let is_other = |(weight, number): (usize, f64)| {
                    number.round() != parameters.values()[weight].round()
                };
                stale.extend(found.numbers().any(is_other).then(|| found.table.name.clone()));
            }
            for found in tables.tuned.iter().filter(|_| engines.is_some()) {
                let (mut ours, mut theirs): (Vec<_>, Vec<_>) =
                    found.numbers().map(|(weight, number)| (number, known[weight])).unzip();
                if ours == theirs {
                    continue;
                }
                // Adding zero takes the sign from a `-0`.
                let order = |a: &f64, b: &f64| (a + 0.0).total_cmp(&(b + 0.0));
                [&mut ours, &mut theirs].into_iter().for_each(|numbers| numbers.sort_by(order));
                let table = found.table.name.clone();
                if ours == theirs {
                    let fault = SourceFault::Reordered { table };
                    errors.push(sources[found.at.file].error((found.at.byte, fault)));
                } else {
                    differing.push(table);
                }
            }
            SourceError::all(errors)?;
            Ok(SourceSurvey { differing, stale, constants: tables.constants })
        })
    }

    /// Each source with `values`, rounded, in place of its tables' numbers. No file is written.
    pub fn rewrite(
        sources: &[Self],
        parameters: &Parameters,
        values: &[f64],
    ) -> Result<Vec<Rewritten>, SourceError> {
        require_count(sources, parameters, values)?;
        with_tables(sources, parameters, parameters.values(), |tables| {
            SourceError::all(tables.errors)?;
            edit::rewrite(sources, &tables.tuned, parameters, values)
        })
    }

    /// For a fault at a byte.
    fn error(&self, (at, fault): (usize, SourceFault)) -> SourceError {
        SourceError::new(vec![self.path.clone()], Some(self.line(at)), fault)
    }

    fn line(&self, at: usize) -> usize {
        let count = |end| memchr::memchr_iter(end, &self.text[..at]).count();
        1 + count(b'\n').max(count(b'\r'))
    }
}

fn require_count(
    sources: &[Source],
    parameters: &Parameters,
    values: &[f64],
) -> Result<(), SourceError> {
    match (values.len(), parameters.len()) {
        (found, expected) if found == expected => Ok(()),
        (found, expected) => Err(about_all(sources, SourceFault::WeightCount { found, expected })),
    }
}

fn about<'a>(paths: impl IntoIterator<Item = &'a Path>, cause: SourceFault) -> SourceError {
    SourceError::new(paths.into_iter().map(PathBuf::from).collect(), None, cause)
}

fn about_all(sources: &[Source], fault: SourceFault) -> SourceError {
    about(sources.iter().map(|source| &*source.path), fault)
}
