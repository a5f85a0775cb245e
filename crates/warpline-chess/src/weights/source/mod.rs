//! Putting weights into an engine's own Rust or C++, and changing nothing else there.
//!
//! A file is [lexed](lex) and [outlined](outline). Each table's definition is [chosen](choice) by
//! its name, and its [type](declared) and its [value] are held against the table's shape, which
//! gives a [slot](slots) for each weight. The new numbers are [edited](edit) into those.

mod blank;
mod choice;
mod columns;
mod declared;
mod edit;
mod error;
mod lex;
mod limits;
mod literal;
mod outline;
mod slots;
mod token;
mod value;

use std::fs;
use std::path::{Path, PathBuf};

use warpline_fit::{Parameters, Table};

use self::edit::Located;
pub use self::error::{SourceError, SourceFault};
use self::outline::Outline;
use self::token::Token;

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

/// A file of Rust or C++ that defines some of a model's tables.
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
    /// The tables that it defines.
    pub tables: Vec<String>,
    /// How many of their numbers have another value than before.
    pub changed: usize,
}

/// In bytes.
const LONGEST: u64 = 16 << 20;

impl Source {
    /// Reads a file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, SourceError> {
        let read = |path| match fs::metadata(path)? {
            found if !found.is_file() => Err(SourceFault::NotAFile),
            found if found.len() > LONGEST => Err(SourceFault::TooLong),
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
    /// each table once, in its shape and with plain numbers. A frozen table may be absent.
    pub fn check(sources: &[Self], parameters: &Parameters) -> Result<(), SourceError> {
        Self::locate(sources, parameters, |_| Ok(()))
    }

    /// The tables whose numbers are not `values`, those that the engine was built with. Fails if one
    /// has them in another order, since rewriting it would put them into the wrong places.
    pub fn differences(
        sources: &[Self],
        parameters: &Parameters,
        values: &[f64],
    ) -> Result<Vec<String>, SourceError> {
        require_count(sources, parameters, values)?;
        Self::locate(sources, parameters, |located| {
            let mut differing = Vec::new();
            for (source, tables) in sources.iter().zip(located) {
                for found in tables {
                    let (table, range) = (found.table.name.clone(), found.table.range.clone());
                    let mut both = [found.numbers(), values[range].into()];
                    if both[0] == both[1] {
                        continue;
                    }
                    both.iter_mut().for_each(|numbers| numbers.sort_by(f64::total_cmp));
                    if both[0] == both[1] {
                        let fault = SourceFault::Reordered { table };
                        return Err(source.error((found.tokens[0].at, fault)));
                    }
                    differing.push(table);
                }
            }
            Ok(differing)
        })
    }

    /// Each source with `values`, rounded, in place of its tables' numbers. No file is written.
    pub fn rewrite(
        sources: &[Self],
        parameters: &Parameters,
        values: &[f64],
    ) -> Result<Vec<Rewritten>, SourceError> {
        require_count(sources, parameters, values)?;
        Self::locate(sources, parameters, |located| {
            let rewrite =
                |(source, tables): (_, &Vec<_>)| edit::rewrite(source, tables, parameters, values);
            sources.iter().zip(located).map(rewrite).collect()
        })
    }

    /// Calls `then` with the tables of each source.
    fn locate<T>(
        sources: &[Self],
        parameters: &Parameters,
        then: impl FnOnce(&[Vec<Located<'_>>]) -> Result<T, SourceError>,
    ) -> Result<T, SourceError> {
        let tokens = sources.iter().map(Self::tokens).collect::<Result<Vec<_>, _>>()?;
        let files = sources.iter().zip(&tokens);
        let files =
            Vec::from_iter(files.map(|(file, all)| Outline::new(&file.text, all, file.language)));
        let names = Vec::from_iter(parameters.tables().iter().map(|table| &*table.name));
        let mut located = Vec::from_iter(sources.iter().map(|_| Vec::<Located<'_>>::new()));
        let mut missing = Vec::new();
        for table in parameters.tables().iter().filter(|table| !table.range.is_empty()) {
            let (index, definition) = match choice::candidates(&table.name, &names, &files)[..] {
                [] => {
                    missing.extend((!is_frozen(table, parameters)).then(|| table.name.clone()));
                    continue;
                }
                [only] => only,
                [(index, first), (other, second), ..] => {
                    let (line, other) = (sources[other].line(second.name.at), &sources[other].path);
                    let (table, other) = (table.name.clone(), other.clone());
                    let fault = SourceFault::Ambiguous { table, other, line };
                    return Err(sources[index].error((first.name.at, fault)));
                }
            };
            let (source, tokens) = (&sources[index], definition.value);
            if let Some(first) = located[index].iter().find(|t| std::ptr::eq(t.tokens, tokens)) {
                let (first, second) = (first.table.name.clone(), table.name.clone());
                return Err(source.error((tokens[0].at, SourceFault::Shared { first, second })));
            }
            let slots = slots::find(table, definition, &files[index]);
            let slots = slots.map_err(|flaw| source.error(flaw.of(table)))?;
            located[index].push(Located { table, tokens, slots });
        }
        if !missing.is_empty() {
            return Err(about_all(sources, SourceFault::Missing { tables: missing }));
        }
        then(&located)
    }

    fn tokens(&self) -> Result<Vec<Token<'_>>, SourceError> {
        lex::tokens(&self.text, self.language).map_err(|fault| self.error(fault))
    }

    /// For a fault at a byte.
    fn error(&self, (at, fault): (usize, SourceFault)) -> SourceError {
        SourceError { line: Some(self.line(at)), ..about([&*self.path], fault) }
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

fn is_frozen(table: &Table, parameters: &Parameters) -> bool {
    table.range.clone().map(|index| parameters.limits(index)).all(|[least, most]| least == most)
}

fn about<'a>(paths: impl IntoIterator<Item = &'a Path>, cause: SourceFault) -> SourceError {
    SourceError { paths: paths.into_iter().map(PathBuf::from).collect(), line: None, cause }
}

fn about_all(sources: &[Source], fault: SourceFault) -> SourceError {
    about(sources.iter().map(|source| &*source.path), fault)
}
