//! C++'s variables with initialisers, enumerators and macros, and its `using` and `typedef` aliases.

use super::{Definition, Origin, Outline};
use crate::weights::source::literal::Literal;
use crate::weights::source::token::{Kind, Token, Tokens, inside, outside_angles, roots, split};

/// Blocks that lie deeper are not searched.
const MAX_DEPTH: usize = 32;
const CLASS_KEYS: [&str; 3] = ["struct", "class", "union"];

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Namespace,
    Class,
    Function,
}

pub fn scan<'a>(outline: &mut Outline<'a>, tokens: Tokens<'a>, scope: Scope, depth: usize) {
    let mut first = 0;
    for (index, token) in roots(tokens) {
        let head = &tokens[first..index];
        if token.is("{") && is_enum(head) {
            enumerate(outline, head, inside(&tokens[index..]), scope);
        }
        if token.is(";") {
            declare(outline, head, scope);
        } else if token.is("{") && is_block(head, &tokens[index..]) {
            if depth < MAX_DEPTH {
                scan(outline, inside(&tokens[index..]), scope_after(head, scope), depth + 1);
            }
        } else {
            continue;
        }
        first = (index + token.tree_len).min(tokens.len());
    }
    // A table that is cut short is better refused than missed.
    declare(outline, &tokens[first..], scope);
}

/// Notes what follows a `#define`.
pub fn define<'a>(outline: &mut Outline<'a>, line: Tokens<'a>) {
    let definition = match line {
        [name, open, ..] if open.is("(") && open.at == name.end() => {
            let body = line.get(1 + open.tree_len..).unwrap_or_default();
            Definition::new(name, inside(&line[1..]), body, Origin::Function)
        }
        [name, value @ ..] if !value.is_empty() => Definition::new(name, &[], value, Origin::Macro),
        _ => return,
    };
    outline.values.push(definition);
}

/// A function may return an `enum` too, and a variable be one.
fn is_enum(head: Tokens<'_>) -> bool {
    let mut last = head.iter().rev().take_while(|t| t.is_word() || t.is_any(&[":", "::"]));
    last.any(|token| token.is("enum"))
}

fn enumerate<'a>(outline: &mut Outline<'a>, head: Tokens<'a>, body: Tokens<'a>, scope: Scope) {
    let commas = roots(body).filter(|(_, token)| token.is(",")).map(|(index, _)| index);
    let (mut first, mut next, others) = (0, Some(0.0), outline.values.len());
    for end in commas.chain([body.len()]) {
        let directives = body[first..end].iter().take_while(|t| t.kind == Kind::Directive).count();
        let item = &body[first + directives..end];
        first = end + 1;
        let Some((name, rest)) = item.split_first() else { continue };
        let value =
            rest.iter().position(|token| token.is("=")).map_or(&[][..], |at| &rest[at + 1..]);
        let counted = next.filter(|_| value.is_empty() && directives == 0);
        if value.is_empty()
            && let [.., Definition { origin: Origin::Enumerator { is_followed, .. }, .. }] =
                &mut outline.values[others..]
        {
            *is_followed = true;
        }
        let written = Literal::parse(value, outline.text, outline.language);
        next = written.map(|literal| literal.value).or(counted).map(|value| value + 1.0);
        let origin = Origin::Enumerator { counted, is_followed: false };
        let definition = Definition::new(name, head, value, origin);
        let is_inner = scope == Scope::Function;
        outline.values.push(Definition { is_inner, region: body, ..definition });
    }
}

fn has(head: Tokens<'_>, words: &[&str]) -> bool {
    outside_angles(head).any(|(_, token)| token.is_any(words))
}

/// Whether the braces that `rest` starts with hold statements, rather than values.
fn is_block(head: Tokens<'_>, rest: Tokens<'_>) -> bool {
    let goes_on = rest.get(rest[0].tree_len).is_some_and(|next| next.is_any(&[";", ","]));
    let first_sign = || outside_angles(head).find(|(_, token)| token.is_any(&["=", "operator"]));
    (!goes_on || inside(rest).iter().any(|token| token.is(";")))
        && first_sign().is_none_or(|(_, token)| token.is("operator"))
}

fn scope_after(head: Tokens<'_>, outer: Scope) -> Scope {
    match head.last() {
        _ if outer == Scope::Function => outer,
        Some(last) if last.kind == Kind::Quoted || has(head, &["namespace"]) => outer,
        Some(last) if !last.is(")") && has(head, &CLASS_KEYS) => Scope::Class,
        _ => Scope::Function,
    }
}

/// Notes what a statement defines. Its first declarator gives the type of all.
fn declare<'a>(outline: &mut Outline<'a>, statement: Tokens<'a>, scope: Scope) {
    let mut shared = None;
    for declarator in split(statement, ",") {
        let (head, value) = split_value(declarator);
        let Some((before, name, lengths)) = split_name(head) else { return };
        let words = ["static", "const", "constexpr", "using", "typedef"];
        let (declared, [is_static, is_const, is_constexpr, is_using, is_typedef]) =
            *shared.get_or_insert_with(|| (before, words.map(|word| has(before, &[word]))));
        let is_variable = declared.last().is_some_and(ends_type) && !value.is_empty();
        let is_local = scope == Scope::Function && !is_constexpr && !(is_static && is_const);
        if is_using {
            outline.aliases.push(Definition::alias(name, value, lengths));
        } else if is_typedef {
            outline.aliases.push(Definition::alias(name, declared, lengths));
        } else if is_variable && !is_local {
            let is_inner = scope == Scope::Function || (scope == Scope::Class && !is_static);
            let definition = Definition::new(name, declared, value, Origin::Variable);
            outline.values.push(Definition { lengths, is_inner, ..definition });
        }
    }
}

/// Pointers and references hold no numbers, and neither do the names of types.
fn ends_type(last: &Token<'_>) -> bool {
    let names_type = last.is_any(&CLASS_KEYS) || last.is_any(&["enum", "namespace", "public"]);
    last.is(">") || (last.is_word() && !names_type)
}

/// What comes before the initialiser, and that: after `=`, or in braces or parentheses.
fn split_value(declarator: Tokens<'_>) -> (Tokens<'_>, Tokens<'_>) {
    if let Some((index, _)) = outside_angles(declarator).find(|(_, token)| token.is("=")) {
        return (&declarator[..index], &declarator[index + 1..]);
    }
    let holds_values = |index: usize| match inside(&declarator[index..]) {
        [first, second, ..] if first.is_word() => second.is("("),
        [first, ..] => first.kind == Kind::Number || first.is_any(&["-", "+"]),
        [] => false,
    };
    match roots(declarator).last() {
        Some((index, last)) if last.is("{") || (last.is("(") && holds_values(index)) => {
            declarator.split_at(index)
        }
        _ => (declarator, &[]),
    }
}

/// The type, the name and the lengths of `int Eval::name[2][3]`.
fn split_name<'a>(head: Tokens<'a>) -> Option<(Tokens<'a>, &'a Token<'a>, Vec<Tokens<'a>>)> {
    let (index, name) = roots(head).filter(|(_, token)| !token.is("[")).last()?;
    if name.is("(") && head[..index].last().is_some_and(|word| word.is("WARPLINE_TABLE")) {
        return split_table(inside(&head[index..]));
    }
    let (mut before, after) = (&head[..index], &head[index + 1..]);
    while let [rest @ .., _, colons] = before
        && colons.is("::")
    {
        before = rest;
    }
    let lengths = || roots(after).map(|(index, _)| inside(&after[index..])).collect();
    name.is_word().then(|| (before, name, lengths()))
}

/// The same, of the arguments of `WARPLINE_TABLE(name, Score[2][3])` from `warpline.hpp`.
fn split_table(arguments: Tokens<'_>) -> Option<(Tokens<'_>, &Token<'_>, Vec<Tokens<'_>>)> {
    let [name, _comma, declared @ ..] = arguments else { return None };
    let brackets = outside_angles(declared).filter(|(_, token)| token.is("["));
    let brackets = Vec::from_iter(brackets.map(|(index, _)| index));
    let lengths = brackets.iter().map(|&index| inside(&declared[index..])).collect();
    Some((&declared[..brackets.first().copied().unwrap_or(declared.len())], name, lengths))
}
