//! Weights as JSON, in full precision.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};
use warpline_fit::Table;
use warpline_io::Input;

use super::nest::{dims, nest};
use super::{SavedWeights, Schema, WeightsFault};

const VERSION_KEY: &str = "warpline_weights";
const VERSION: u64 = 1;

pub fn write(schema: &Schema, weights: &SavedWeights) -> String {
    let numbers: Vec<_> = weights.values.iter().map(|value| json!(value).to_string()).collect();
    let entry = |table: &Table| {
        format!("        {}: {}", json!(table.name), nest(table, &numbers, ["[", "]"], 2))
    };
    let tables = Vec::from_iter(schema.parameters.tables().iter().map(entry)).join(",\n");
    let (model, k, note) =
        (json!(schema.model), json!(weights.k), json!(schema.note.replace('\n', " ")));
    format!(
        r#"{{
    "{VERSION_KEY}": {VERSION},
    "model": {model},
    "k": {k},
    "note": {note},
    "tables": {{
{tables}
    }}
}}
"#
    )
}

/// A tune's result has weights too, but not as its first key.
pub fn is_in(start: &[u8]) -> bool {
    let mut strings = start.split(|&byte| byte == b'"');
    strings.next().is_some_and(|before| before.trim_ascii() == b"{")
        && strings.next() == Some(VERSION_KEY.as_bytes())
}

pub fn read(schema: &Schema, path: &Path) -> Result<SavedWeights, WeightsFault> {
    let text = Input::open(path)?.decode()?;
    let (most, mut bytes) = (longest(schema), Vec::new());
    if text.take(most as u64 + 1).read_to_end(&mut bytes)? > most {
        return Err(WeightsFault::TooLong { most });
    }
    // A note may have been edited in another encoding.
    let file: Value = serde_json::from_str(&String::from_utf8_lossy(&bytes))
        .map_err(|error| WeightsFault::Syntax(error.into()))?;
    let field = |key| file.get(key).ok_or(WeightsFault::NotWeights(key));
    if field(VERSION_KEY)?.as_f64() != Some(VERSION as f64) {
        return Err(WeightsFault::Version { found: brief(&file[VERSION_KEY]), known: VERSION });
    }
    if *field("model")? != schema.model {
        let (found, expected) = (brief(&file["model"]), schema.model.clone());
        return Err(WeightsFault::OtherModel { found, expected });
    }
    let k = file["k"].as_f64().filter(|&k| k > 0.0);
    if k.is_none() && !file["k"].is_null() {
        return Err(WeightsFault::BadK(brief(&file["k"])));
    }

    let found = field("tables")?.as_object().ok_or(WeightsFault::NotWeights("tables"))?;
    let (tables, mut values) = (schema.parameters.tables(), Vec::new());
    for table in tables {
        let missing = || WeightsFault::MissingTable(table.name.clone());
        let lists = found.get(&table.name).ok_or_else(missing)?;
        flatten(schema, lists, &dims(table), &table.name, &mut values)?;
    }
    match found.keys().find(|&name| tables.iter().all(|table| table.name != *name)) {
        Some(name) => Err(WeightsFault::UnknownTable(name.clone())),
        None => Ok(SavedWeights { values, k }),
    }
}

/// The bytes of a file for this model, with room for any layout and note.
fn longest(schema: &Schema) -> usize {
    let names = schema.parameters.tables().iter().map(|table| table.name.len());
    let text = names.sum::<usize>() + schema.model.len() + schema.note.len();
    (1 << 20) + 6 * text + 256 * schema.parameters.len()
}

/// Appends the numbers of the lists that are called `name`.
fn flatten(
    schema: &Schema,
    value: &Value,
    dims: &[usize],
    name: &str,
    values: &mut Vec<f64>,
) -> Result<(), WeightsFault> {
    let Some((&expected, inner)) = dims.split_first() else {
        let fault =
            || WeightsFault::NotANumber { name: schema.name_of(values.len()), found: brief(value) };
        values.push(value.as_f64().ok_or_else(fault)?);
        return Ok(());
    };
    let fault = || WeightsFault::Shape { name: name.into(), found: brief(value), expected };
    let list = value.as_array().filter(|list| list.len() == expected).ok_or_else(fault)?;
    list.iter().enumerate().try_for_each(|(index, value)| {
        flatten(schema, value, inner, &format!("{name}[{index}]"), values)
    })
}

/// For a message.
fn brief(value: &Value) -> String {
    const LONGEST: usize = 60;
    match value {
        Value::Array(list) => format!("a list of {}", list.len()),
        Value::Object(_) => "an object".into(),
        _ => value.to_string().chars().take(LONGEST).collect(),
    }
}
