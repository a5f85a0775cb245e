//! Weights as Rust and C++, rounded to integers.

use std::collections::HashMap;

use warpline_fit::Table;

use super::nest::{dims, nest};
use super::{SavedWeights, Schema, WeightsFault};

const TITLE: &str = "Weights of the model";

/// How the lines start that hold more than numbers.
const OPENINGS: [&str; 8] = [
    "//",
    "#[rustfmt::skip]",
    "pub const ",
    "#ifndef WARPLINE_TUNED_",
    "#define WARPLINE_TUNED_",
    "namespace tuned {",
    "constexpr int k",
    "#endif",
];

/// Whether this was written here, and has no line of another form.
pub fn is_in(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    let is_ours = |line: &str| {
        let code = line.split("//").next().unwrap_or(line);
        let has_opening = OPENINGS.iter().any(|opening| line.starts_with(opening));
        !code.contains('(') && (has_opening || !code.contains(char::is_alphabetic))
    };
    // The start may end within a line.
    let mut whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    text.starts_with(&format!("// {TITLE} ")) && whole_lines.all(is_ours)
}

pub fn rust(schema: &Schema, weights: &SavedWeights) -> Result<String, WeightsFault> {
    let (numbers, mut text) = (integers(schema, weights)?, heading(schema, weights));
    for (table, name) in named(schema, upper_case)? {
        let array = |inner, dim| format!("[{inner}; {dim}]");
        let kind = dims(table).into_iter().rev().fold("i32".into(), array);
        let lists = nest(table, &numbers, ["[", "]"], 0);
        text += &format!("\n#[rustfmt::skip]\npub const {name}: {kind} = {lists};\n");
    }
    Ok(text)
}

pub fn cpp(schema: &Schema, weights: &SavedWeights) -> Result<String, WeightsFault> {
    let (numbers, mut text) = (integers(schema, weights)?, heading(schema, weights));
    let guard = format!("WARPLINE_TUNED_{}", upper_case(&schema.model));
    text +=
        &format!("\n#ifndef {guard}\n#define {guard}\n\n// clang-format off\nnamespace tuned {{\n");
    for (table, name) in named(schema, camel_case)? {
        let dims: String = dims(table).iter().map(|dim| format!("[{dim}]")).collect();
        let lists = nest(table, &numbers, ["{", "}"], 0);
        text += &format!("\nconstexpr int {name}{dims} = {lists};\n");
    }
    Ok(text + "\n}  // namespace tuned\n// clang-format on\n\n#endif\n")
}

fn integers(schema: &Schema, weights: &SavedWeights) -> Result<Vec<String>, WeightsFault> {
    let integer = |(index, &value): (usize, &f64)| match value.round() {
        whole if whole.abs() <= i32::MAX.into() => Ok((whole as i32).to_string()),
        _ => Err(WeightsFault::Overflow { name: schema.name_of(index), value }),
    };
    weights.values.iter().enumerate().map(integer).collect()
}

/// A comment in either language.
fn heading(schema: &Schema, weights: &SavedWeights) -> String {
    let k = weights.k.map_or(String::new(), |k| format!(" with K = {k}"));
    let title = format!("{TITLE} {}, tuned by Warpline{k} and rounded.", schema.model);
    // Anything else could end the comment, or join the next line to it.
    let plain =
        |c: char| if c.is_alphanumeric() || (c.is_ascii_graphic() && c != '\\') { c } else { ' ' };
    let comment = |line: &str| format!("// {}\n", String::from_iter(line.chars().map(plain)));
    [title.as_str()].into_iter().chain(schema.note.lines()).map(comment).collect()
}

/// The tables with their identifiers, but for empty ones, which C++ does not have.
fn named(
    schema: &Schema,
    identifier: fn(&str) -> String,
) -> Result<Vec<(&Table, String)>, WeightsFault> {
    let (mut named, mut taken) = (Vec::new(), HashMap::new());
    for table in schema.parameters.tables().iter().filter(|table| !table.range.is_empty()) {
        let identifier = identifier(&table.name);
        if let Some(first) = taken.insert(identifier.clone(), &table.name) {
            let (first, second) = (first.clone(), table.name.clone());
            return Err(WeightsFault::SameIdentifier { first, second, identifier });
        }
        named.push((table, identifier));
    }
    Ok(named)
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

/// `BISHOP_PAIR`, which is never a keyword.
pub fn upper_case(name: &str) -> String {
    let mut words: Vec<_> = words(name).collect();
    if words.first().is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        words.insert(0, "table");
    }
    words.join("_").to_ascii_uppercase()
}

/// `kBishopPair`, which is neither a keyword nor a standard macro.
fn camel_case(name: &str) -> String {
    words(name).fold("k".into(), |name, word| name + &word[..1].to_ascii_uppercase() + &word[1..])
}
