//! Which definition is a table's.

use warpline_fit::Table;

use super::outline::{Definition, Origin};
use super::program::{Id, Program};
use super::token::Kind;
use crate::weights::code::upper_case;

/// What the names of a table's halves have in them, where each is a table of its own.
const PHASES: [[&str; 2]; 6] = [
    ["mg", "eg"],
    ["op", "eg"],
    ["opening", "endgame"],
    ["midgame", "endgame"],
    ["middlegame", "endgame"],
    ["mid", "end"],
];

/// The candidates for the whole table, or else for each of its halves, or nothing. There should be
/// one in each list. `names` are all the tables'.
pub fn definitions(table: &Table, names: &[&str], program: &Program<'_>) -> Vec<Vec<Id>> {
    let whole = candidates(table, "", names, program);
    if !whole.is_empty() {
        return vec![whole];
    }
    let halves = |phases: &[&str; 2]| phases.map(|phase| candidates(table, phase, names, program));
    let mut all = PHASES.iter().filter(|_| table.has_pairs).map(halves);
    all.find(|halves| !halves.iter().any(Vec::is_empty)).map_or(Vec::new(), Vec::from)
}

/// Those that match best, with `phase` anywhere in the name.
///
/// What a namespace or a module defines comes before the constants of functions and the defaults
/// of members. Within each of those, the very name comes before the same words in another style,
/// and then a variable before a macro or an enumerator.
fn candidates(table: &Table, phase: &str, names: &[&str], program: &Program<'_>) -> Vec<Id> {
    let (name, generated) = (&*table.name, upper_case(&table.name));
    let spellings = [name, &generated].map(|name| Vec::from_iter(letters(name.as_bytes())));
    let rank = |definition: &Definition<'_>| {
        let is_exact = phase.is_empty() && definition.name.is(name);
        let is_alike = |wanted: &Vec<u8>| is_spelled(definition.name.text, wanted, phase);
        let is_alike = spellings.iter().any(is_alike) && !definition.name.is_any(names);
        let is_variable = definition.origin == Origin::Variable;
        ((is_exact || is_alike) && may_hold(definition, table)).then_some((
            definition.is_inner,
            !is_exact,
            !is_variable,
        ))
    };
    let ranked = Vec::from_iter(program.ids().filter_map(|id| Some((rank(&program[id])?, id))));
    let best = ranked.iter().map(|&(rank, _)| rank).min();
    ranked.into_iter().filter(|&(rank, _)| Some(rank) == best).map(|(_, id)| id).collect()
}

fn is_spelled(name: &[u8], wanted: &[u8], phase: &str) -> bool {
    let with_phase_at = |at| {
        let (before, after) = wanted.split_at(at);
        letters(name).eq(before.iter().chain(phase.as_bytes()).chain(after).copied())
    };
    letters(name).count() == wanted.len() + phase.len() && (0..=wanted.len()).any(with_phase_at)
}

/// A `#define MOBILITY 1` beside a list of that name is a switch, and an enumerator an index.
fn may_hold(definition: &Definition<'_>, table: &Table) -> bool {
    match (definition.origin, definition.value) {
        (Origin::Variable, _) => !is_counter(definition),
        (Origin::Function, _) | (_, []) => false,
        (_, [first, ..]) => table.shape.is_empty() || first.is("{"),
    }
}

/// `bishoppair` for `kBishopPair` and for `BISHOP_PAIR`.
fn letters(name: &[u8]) -> impl Iterator<Item = u8> {
    let name = match name {
        [b'k', b'A'..=b'Z' | b'0'..=b'9', ..] => &name[1..],
        _ => name,
    };
    let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    name.iter().filter(is_letter).map(u8::to_ascii_lowercase)
}

/// A member that starts at zero, as those of an evaluation's trace do, holds no weights.
fn is_counter(definition: &Definition<'_>) -> bool {
    let mut numbers = definition.value.iter().filter(|token| token.kind == Kind::Number);
    definition.is_inner && numbers.all(|number| number.is_any(&["0", "0.0"]))
}
