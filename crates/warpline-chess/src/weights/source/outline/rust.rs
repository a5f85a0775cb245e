//! Rust's `const`, `static` and `type` items, and the tables in `weights!`.

use super::{Definition, Origin, Outline};
use crate::weights::source::token::{Tokens, roots};

pub fn scan<'a>(outline: &mut Outline<'a>, tokens: Tokens<'a>) {
    let (mut function_end, mut macro_end, mut index) = (0, 0, 0);
    while let Some(name) = tokens.get(index) {
        let (before, after) = (&tokens[..index], &tokens[index + 1..]);
        let is_inner = index < function_end;
        index += 1;
        match after {
            _ if !name.is_word() => {}
            [next, ..] if name.is("fn") && next.is_word() && !is_inner => {
                let body = until(after, &["{", ";", "fn"]);
                function_end = body.map_or(0, |at| (index + at).saturating_add(after[at].tree_len));
            }
            [bang, body, ..] if name.is("weights") && bang.is("!") => {
                macro_end = index + 1 + body.tree_len;
            }
            [equals, rest @ ..]
                if equals.is("=") && before.last().is_some_and(|t| t.is("type")) =>
            {
                let end = until(rest, &[";", "="]).unwrap_or(0);
                outline.aliases.push(Definition::alias(name, &rest[..end], Vec::new()));
            }
            [colon, rest @ ..] if colon.is(":") && (index < macro_end || starts_item(before)) => {
                let equals = until(rest, &["=", ";", ":", "{"]).filter(|&at| rest[at].is("="));
                let Some(equals) = equals else { continue };
                let (declared, rest) = (&rest[..equals], &rest[equals + 1..]);
                let value = &rest[..until(rest, &[";", "}"]).unwrap_or(rest.len())];
                let definition = Definition::new(name, declared, value, Origin::Variable);
                outline.values.push(Definition { is_inner, ..definition });
                index += 2 + equals + value.len();
            }
            _ => {}
        }
    }
}

/// Whether a name after these tokens is a constant's or a static's, and no generic parameter's.
fn starts_item(before: Tokens<'_>) -> bool {
    match before {
        [.., first, last] if last.is_any(&["mut", "ref"]) => first.is("static"),
        [.., first, _] if first.is_any(&["<", ","]) => false,
        [.., last] => last.is_any(&["const", "static"]),
        [] => false,
    }
}

/// The first of these marks that is in no brackets. The search ends with the enclosing ones.
fn until(tokens: Tokens<'_>, marks: &[&str]) -> Option<usize> {
    let mut ends = roots(tokens).filter(|(_, t)| t.is_any(marks) || t.is_any(&[")", "]", "}"]));
    ends.next().map(|(index, _)| index)
}
