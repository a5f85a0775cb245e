//! Keeping a table's columns in line as its numbers change width.
//!
//! Only a table that has padding gets any. In one that is aligned right, the spaces before each
//! number give way. Otherwise those do that stand where the table has padding: after commas, say.

use std::collections::HashMap;
use std::ops::Range;

use super::token::{Tokens, closer_of};

/// Bytes to replace, and what with.
pub type Edit = (Range<usize>, Vec<u8>);

/// Stands for a number, and for the start of a line, among the first bytes of tokens.
const NUMBER: u8 = b'0';
const LINE: u8 = b'\n';

/// A token or a signed number, with the spaces before it.
struct Cell {
    span: Range<usize>,
    spaces: usize,
    /// What stands on each side of the spaces.
    between: [u8; 2],
    column: usize,
}

/// The edits to padding that go with `edits`, which are to some of the table's `numbers`.
pub fn padding(
    text: &[u8],
    tokens: Tokens<'_>,
    numbers: &[Range<usize>],
    edits: &[Edit],
) -> Vec<Edit> {
    let cells = cells(text, tokens, numbers);
    let mut widths = HashMap::new();
    for Cell { spaces, between, .. } in &cells {
        let [least, most] = widths.entry(*between).or_insert([*spaces; 2]);
        (*least, *most) = (*spaces.min(least), *spaces.max(most));
    }
    let is_padded = |between: [u8; 2]| match widths.get(&between) {
        Some(&[_, most]) => between[0] != LINE && most > usual(between, &widths),
        None => false,
    };
    let is_right = match alignment(&cells) {
        Alignment::Left => false,
        Alignment::Right { is_sure } => {
            is_sure || widths.keys().any(|&k| k[1] == NUMBER && is_padded(k))
        }
    };
    let new: HashMap<_, _> = edits.iter().map(|(span, new)| (span.start, new.len())).collect();

    // `drift` is how far right of its old place the line has come.
    let (mut padding, mut drift) = (Vec::new(), 0);
    for &Cell { ref span, spaces, between, .. } in &cells {
        let growth = new.get(&span.start).map_or(0, |&len| len as isize - span.len() as isize);
        drift = if between[0] == LINE { 0 } else { drift };
        let holds_end = is_right && between[1] == NUMBER;
        if (holds_end || is_padded(between)) && span.start > tokens[0].at {
            let wanted = spaces.saturating_add_signed(-drift - if holds_end { growth } else { 0 });
            let wanted = wanted.max(usual(between, &widths).min(spaces));
            drift += wanted as isize - spaces as isize;
            if wanted != spaces {
                padding.push((span.start - spaces..span.start, vec![b' '; wanted]));
            }
        }
        drift += growth;
    }
    padding
}

/// The spaces that are a matter of style, rather than padding.
fn usual([before, after]: [u8; 2], widths: &HashMap<[u8; 2], [usize; 2]>) -> usize {
    let is_spaced = |between| widths.get(&between).is_none_or(|&[least, _]| least > 0);
    // `{ 1, 2 }` is spaced on both dimensions, and `S( 1,  2)` is padded.
    let facing = match (closer_of(&[before]), after) {
        (Some(closer), NUMBER) => [NUMBER, closer.as_bytes()[0]],
        (_, b')') => [b'(', NUMBER],
        (_, b',') => return 0,
        _ => [before, after],
    };
    usize::from(is_spaced([before, after]) && is_spaced(facing))
}

fn cells(text: &[u8], tokens: Tokens<'_>, numbers: &[Range<usize>]) -> Vec<Cell> {
    let line_in = |bytes: Range<usize>| {
        memchr::memrchr2(b'\n', b'\r', &text[bytes.clone()]).map(|at| bytes.start + at + 1)
    };
    let (mut numbers, mut cells) = (numbers.iter().peekable(), Vec::new());
    let (mut end, mut before, mut line) = (0, LINE, 0);
    for token in tokens {
        if token.at < end {
            continue;
        }
        let number = numbers.next_if(|number| number.start == token.at);
        let (span, own) = number
            .map_or((token.at..token.end(), token.text[0]), |number| (number.clone(), NUMBER));
        if let Some(start) = line_in(end..span.start) {
            (line, before) = (start, LINE);
        }
        let spaces = text[end..span.start].iter().rev().take_while(|&&byte| byte == b' ').count();
        // Tabs keep their columns by themselves, so spaces are not put beside them.
        let is_tabbed = before != LINE && text[end..span.start].contains(&b'\t');
        let between = if is_tabbed { [LINE, b'\t'] } else { [before, own] };
        (end, before) = (span.end, own);
        cells.push(Cell { column: span.start - line, span, spaces, between });
    }
    cells
}

enum Alignment {
    Left,
    /// It is sure if the indentation is what lines up the first column.
    Right {
        is_sure: bool,
    },
}

/// Whether numbers of unlike widths share their first column with those above, or their last.
fn alignment(cells: &[Cell]) -> Alignment {
    let lines = cells.chunk_by(|_, next| next.between[0] != LINE);
    let lines = lines.map(|line| Vec::from_iter(line.iter().filter(|p| p.between[1] == NUMBER)));
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty()));
    let (mut left, mut right, mut is_sure) = (0, 0, false);
    for (above, below) in lines.windows(2).flat_map(|two| two[0].iter().zip(&two[1])) {
        let starts = above.column == below.column;
        let ends = above.column + above.span.len() == below.column + below.span.len();
        left += usize::from(starts && !ends);
        right += usize::from(ends && !starts);
        is_sure |= ends && !starts && [above, below].iter().all(|p| p.between[0] == LINE);
    }
    if left > right { Alignment::Left } else { Alignment::Right { is_sure } }
}
