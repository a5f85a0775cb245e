//! Numbers that are not written out: Rust's `[S(0, 0); 64]`, C++'s `{}`, a `0` for a pair, a name,
//! and the entries that a list leaves out.

use std::ops::Range;

use super::literal::Spelling;
use super::token::span;
use super::value::Value;
use crate::weights::nest::{PER_LINE, list};

#[derive(Debug)]
pub struct Implicit {
    pub span: Range<usize>,
    /// The values that it stands for.
    pub values: Vec<f64>,
    pub shape: Vec<usize>,
    /// For each side.
    pub brackets: Vec<[&'static str; 2]>,
    pub pattern: Pattern,
    /// Those within it, which go before the list once it is written out.
    pub comments: Vec<u8>,
    /// For items that a list leaves out, what goes before each: `[3] = `, or nothing. `shape` is then
    /// that of one, and `span` is the empty one after the list's last item.
    pub designators: Option<Vec<String>>,
    /// Whether its lines must end in a backslash.
    pub is_in_macro: bool,
}

/// How an entry is written: the text before each number, and that after the last.
#[derive(Clone, Debug)]
pub struct Pattern {
    numbers: Vec<(String, Spelling)>,
    end: String,
}

impl Pattern {
    pub fn new(open: &str, close: &str, width: usize, spelling: &Spelling) -> Self {
        let numbers = [open, ", "].map(|before| (before.into(), spelling.clone()));
        Self { numbers: numbers[..width].into(), end: close.into() }
    }

    /// `None` if its halves are not in their usual order.
    pub fn of(entry: &Value<'_>, text: &[u8]) -> Option<Self> {
        let (Range { start: mut at, end }, mut numbers) = (span(entry.tokens), Vec::new());
        let between = |bytes| Some(String::from_utf8_lossy(text.get(bytes)?).into_owned());
        for leaf in entry.leaves() {
            numbers.push((between(at..span(leaf.tokens).start)?, leaf.spelling()));
            at = span(leaf.tokens).end;
        }
        Some(Self { numbers, end: between(at..end)? })
    }

    /// Without the spaces that lined up its old numbers.
    pub fn unpadded(mut self) -> Self {
        for (before, _) in &mut self.numbers {
            let bare = before.trim_end_matches(' ').len();
            before.truncate(bare + usize::from(!before[..bare].ends_with('(')));
        }
        self
    }

    /// Within braces, unless it has them.
    pub fn braced(mut self) -> Self {
        if let Some((open, _)) = self.numbers.first_mut().filter(|(open, _)| !open.starts_with('{'))
        {
            open.insert(0, '{');
            self.end.push('}');
        }
        self
    }

    /// The numbers in an entry.
    pub fn width(&self) -> usize {
        self.numbers.len()
    }
}

impl Implicit {
    /// The list in full. `newline` ends a line and indents the next.
    pub fn write_out(&self, values: &[i64], newline: &str) -> Vec<u8> {
        let Pattern { numbers, end } = &self.pattern;
        let entry = |values: &[i64]| {
            let numbers = numbers.iter().zip(values);
            let text = numbers.map(|((before, spelling), &n)| before.clone() + &spelling.spell(n));
            text.collect::<String>() + end
        };
        let entries = Vec::from_iter(values.chunks(numbers.len()).map(entry));
        let written = |entries| list(&self.shape, entries, &self.brackets, 0);
        let text = match &self.designators {
            None => written(&entries),
            Some(designators) => {
                // The zeros at the end may stay left out.
                let end = values.iter().rposition(|&value| value != 0).map_or(0, |last| last + 1);
                let count = end.div_ceil(values.len() / designators.len());
                let items = entries.chunks(entries.len() / designators.len()).zip(designators);
                let item = |(index, (entries, designator)): (usize, (_, &String))| {
                    let breaks = !self.shape.is_empty() || index % PER_LINE == PER_LINE - 1;
                    [if breaks { ",\n" } else { ", " }, designator, &written(entries)].concat()
                };
                items.take(count).enumerate().map(item).collect()
            }
        };
        let newline = [if self.is_in_macro { " \\" } else { "" }, newline].concat();
        [&self.comments, text.replace('\n', &newline).as_bytes()].concat()
    }
}
