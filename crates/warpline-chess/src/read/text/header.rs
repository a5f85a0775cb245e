//! The line that names the columns.

use super::columns::{Columns, SEPARATORS, fields};
use super::lines::{is_filler, trim_end};
use crate::read::Flaw;
use crate::read::flaw::excerpt;

/// Case, spaces and punctuation do not count.
const FEN: &[&str] = &["fen", "fens", "epd", "position", "board"];
const RESULT: &[&str] = &["result", "results", "gameresult", "wdl", "outcome", "winner", "label"];
const SCORE: &[&str] = &["score", "scores", "eval", "evaluation", "cp", "scorecp", "evalcp"];

/// `None` unless the line names a column of FENs.
pub(super) fn parse(line: &[u8]) -> Option<Result<Columns, Flaw>> {
    let line = trim_end(line, is_filler);
    SEPARATORS.into_iter().find_map(|separator| {
        let names: Vec<_> = fields(line, separator).collect();
        let fen = names.iter().position(|name| is_one_of(name, FEN))?;
        // With spaces as separators, the FEN must come first, since it has spaces itself, and every
        // name must be known, to rule out prose.
        let is_known = |name: &&[u8]| [FEN, RESULT, SCORE].iter().any(|set| is_one_of(name, set));
        if separator == b' ' && (fen > 0 || !names.iter().all(is_known)) {
            return None;
        }
        Some(columns(line, &names, separator))
    })
}

fn columns(line: &[u8], names: &[&[u8]], separator: u8) -> Result<Columns, Flaw> {
    let find = |set| {
        let mut found = (0..names.len()).filter(|&column| is_one_of(names[column], set));
        match (found.next(), found.next()) {
            (Some(one), Some(other)) => {
                Err(Flaw::TwoColumns(excerpt(names[one]), excerpt(names[other])))
            }
            (column, _) => Ok(column),
        }
    };
    let (Some(fen), Some(result)) = (find(FEN)?, find(RESULT)?) else {
        return Err(Flaw::NoResultColumn(excerpt(line)));
    };
    Ok(Columns { separator, count: names.len(), fen, result, score: find(SCORE)? })
}

fn is_one_of(name: &[u8], set: &[&str]) -> bool {
    let letters =
        || name.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
    set.iter().any(|known| letters().eq(known.bytes()))
}
