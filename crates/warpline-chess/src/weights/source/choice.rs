//! Which definition is a table's.

use super::outline::{Definition, Outline};
use super::token::Kind;
use crate::weights::code::upper_case;

/// A definition, and the index of its file.
pub type Found<'a, 'b> = (usize, &'b Definition<'a>);

/// Those that match best, of which there should be one. `names` are all the tables'.
///
/// What a namespace or a module defines comes before the constants of functions and the defaults
/// of members. Within each of those, the very name comes before the same words in another style.
pub fn candidates<'a, 'b>(
    name: &str,
    names: &[&str],
    files: &'b [Outline<'a>],
) -> Vec<Found<'a, 'b>> {
    let generated = upper_case(name);
    let spellings = [name, &generated].map(|name| Vec::from_iter(letters(name.as_bytes())));
    let rank = |definition: &Definition<'_>| {
        let is_exact = definition.name.is(name);
        let is_alike = |wanted: &Vec<u8>| letters(definition.name.text).eq(wanted.iter().copied());
        let is_alike = spellings.iter().any(is_alike) && !definition.name.is_any(names);
        ((is_exact || is_alike) && !is_counter(definition))
            .then_some((definition.is_inner, !is_exact))
    };
    let all = files.iter().enumerate();
    let all = all.flat_map(|(index, file)| file.values.iter().map(move |value| (index, value)));
    let best = all.clone().filter_map(|(_, definition)| rank(definition)).min();
    all.filter(|(_, definition)| best.is_some() && rank(definition) == best).collect()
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
