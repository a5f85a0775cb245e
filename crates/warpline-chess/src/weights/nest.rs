//! A table as nested lists, eight entries to a line, so that a line of squares is a rank.

use warpline_fit::Table;

pub const PER_LINE: usize = 8;
const INDENT: &str = "    ";

/// The lengths of a table's lists, from the outermost to its pairs.
pub fn dims(table: &Table) -> Vec<usize> {
    table.shape.iter().copied().chain(table.has_pairs.then_some(2)).collect()
}

/// `numbers` are all the model's. The text starts in a line that is indented `depth` times.
pub fn nest(table: &Table, numbers: &[String], brackets: [&str; 2], depth: usize) -> String {
    let ([open, close], numbers) = (brackets, &numbers[table.range.clone()]);
    let pair = |pair: &[String]| format!("{open}{}{close}", pair.join(", "));
    let entries =
        if table.has_pairs { numbers.chunks(2).map(pair).collect() } else { numbers.to_vec() };
    list(&table.shape, &entries, &vec![brackets; table.shape.len()], depth)
}

/// `brackets` are those of each side.
pub fn list(shape: &[usize], entries: &[String], brackets: &[[&str; 2]], depth: usize) -> String {
    let Some(([open, close], brackets)) = brackets.split_first() else { return entries.concat() };
    let lines: Vec<_> = match *shape {
        [len] if len <= PER_LINE => return format!("{open}{}{close}", entries.join(", ")),
        [] | [_] => entries.chunks(PER_LINE).map(|line| line.join(", ")).collect(),
        [len, ref inner @ ..] => {
            let each: usize = inner.iter().product();
            let part = |at: usize| list(inner, &entries[at * each..][..each], brackets, depth + 1);
            (0..len).map(part).collect()
        }
    };
    let outer = INDENT.repeat(depth);
    let lines = lines.join(&format!(",\n{outer}{INDENT}"));
    format!("{open}\n{outer}{INDENT}{lines}\n{outer}{close}")
}
