//! Weights that are put into an engine's own Rust or C++.

mod blanks;
mod constants;
mod finding;
mod forms;
mod layout;
mod lists;
mod random;
mod refusals;
#[path = "../../../warpline/tests/runtime/rounds.rs"]
mod rounds;

use warpline_chess::Source;
use warpline_fit::Parameters;

/// Tables such as `pairs squares[6][64], numbers danger`.
fn parameters(tables: &str) -> Parameters {
    let mut parameters = Parameters::new();
    for table in tables.split(", ") {
        let (kind, rest) = table.split_once(' ').unwrap();
        let mut parts = rest.split(['[', ']']).filter(|part| !part.is_empty());
        let name = parts.next().unwrap();
        let shape = Vec::from_iter(parts.map(|side| side.parse().unwrap()));
        match kind {
            "pairs" => parameters.pairs("all", name, &shape, |_| [0.0; 2]).map(drop).unwrap(),
            _ => parameters.scalars("all", name, &shape, |_| 0.0).map(drop).unwrap(),
        }
    }
    parameters
}

/// The new text or the error. `values` are repeated as needed.
fn rewrite(file: &str, tables: &str, text: &str, values: &[i64]) -> Result<String, String> {
    let parameters = parameters(tables);
    let values = values.iter().cycle().take(parameters.len()).map(|&value| value as f64);
    let sources = [Source::new(file, text).unwrap()];
    match Source::rewrite(&sources, &parameters, &Vec::from_iter(values)) {
        Ok(mut rewritten) => Ok(String::from_utf8(rewritten.remove(0).text).unwrap()),
        Err(error) => Err(error.to_string()),
    }
}

/// Each `@` in `text` is a weight. Panics unless those change, and nothing else.
#[track_caller]
fn assert_rewrites(file: &str, tables: &str, text: &str) {
    let with = |first: i64| {
        let (head, rest) = text.split_once('@').unwrap();
        let part = |(part, index): (&str, i64)| format!("{}{part}", first + index % 40);
        head.to_owned() + &rest.split('@').zip(0..).map(part).collect::<String>()
    };
    assert_eq!(rewrite(file, tables, &with(10), &Vec::from_iter(50..90)), Ok(with(50)));
}

/// Panics unless `old` becomes `new`, which then has these values.
#[track_caller]
fn assert_writes(file: &str, tables: &str, values: &[i64], old: &str, new: &str) {
    assert_eq!(rewrite(file, tables, old, values).as_deref(), Ok(new));
    assert_eq!(rewrite(file, tables, new, values).as_deref(), Ok(new));
}

/// The new texts of several files, or the error.
fn rewrite_all(
    files: &[(&str, &str)],
    parameters: &Parameters,
    values: &[f64],
) -> Result<Vec<String>, String> {
    let sources =
        Vec::from_iter(files.iter().map(|&(file, text)| Source::new(file, text).unwrap()));
    let rewritten = Source::rewrite(&sources, parameters, values).map_err(|it| it.to_string())?;
    Ok(rewritten.into_iter().map(|file| String::from_utf8(file.text).unwrap()).collect())
}
