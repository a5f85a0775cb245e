//! An initialiser as a tree of plain numbers.

use super::Language;
use super::declared::length;
use super::error::Flaw;
use super::literal::Literal;
use super::outline::Outline;
use super::token::{Kind, Tokens, inside, outside_angles, span, split};

const DEEPEST: usize = 32;
/// The most characters that a message quotes.
const QUOTED: usize = 40;

pub struct Value<'a> {
    pub tokens: Tokens<'a>,
    pub form: Form<'a>,
}

pub enum Form<'a> {
    Number(Literal),
    /// `[a, b]` in Rust, and `{a, b}` in C++.
    List(Vec<Value<'a>>),
    /// `S(a, b)`, `Score { mg: a, eg: b }`, or with no name `(a, b)`.
    Call(&'a [u8], Vec<Value<'a>>),
    /// `[a; n]`, with its length if the file tells.
    Repeat(Box<Value<'a>>, Option<usize>),
}

impl<'a> Value<'a> {
    /// There must be some tokens.
    pub fn parse(tokens: Tokens<'a>, file: &Outline<'a>) -> Result<Self, Flaw> {
        match tokens.iter().find(|token| token.kind == Kind::Directive) {
            Some(directive) => Err(Flaw::Directive { at: directive.at }),
            None => Self::nested(tokens, file, 0),
        }
    }

    fn nested(tokens: Tokens<'a>, file: &Outline<'a>, depth: usize) -> Result<Self, Flaw> {
        let is_rust = file.language == Language::Rust;
        let tokens = match tokens {
            [first, rest @ ..] if is_rust && first.is("&") && !rest.is_empty() => rest,
            _ => tokens,
        };
        if let Some(literal) = Literal::parse(tokens, file.text, file.language) {
            return Ok(Self { tokens, form: Form::Number(literal) });
        }
        let not_plain = || not_plain(tokens, file);
        let mut parts = outside_angles(tokens);
        let (index, open) =
            parts.find(|(_, t)| !t.is_word() && !t.is_any(&["::", "!"])).ok_or_else(not_plain)?;
        if open.reach == 1 || open.reach != tokens.len() - index || depth > DEEPEST {
            return Err(not_plain());
        }
        let name = outside_angles(&tokens[..index]).filter(|(_, token)| token.is_word()).last();
        let name = name.map_or(&[][..], |(_, name)| name.text);
        let body = inside(&tokens[index..]);
        let parse = |(position, item): (usize, Tokens<'a>)| match unlabelled(item, position) {
            [] => Err(not_plain()),
            item => Self::nested(item, file, depth + 1),
        };
        let mut items = split(body, ",");
        items.pop_if(|last| last.is_empty());
        // Collecting would leave room for four in each list, however short.
        let items = || {
            let room = Vec::with_capacity(items.len());
            items.iter().copied().enumerate().try_fold(room, |mut parsed, item| {
                parsed.push(parse(item)?);
                Ok(parsed)
            })
        };
        let form = match (open.text, name, &split(body, ";")[..]) {
            (b"[", b"", &[item, count]) => {
                Form::Repeat(parse((0, item))?.into(), length(count, file))
            }
            (b"[", b"", _) if is_rust => Form::List(items()?),
            (b"{", b"" | b"array", _) if !is_rust => Form::List(items()?),
            (b"(", ..) | (b"{", [_, ..], _) => Form::Call(name, items()?),
            _ => return Err(not_plain()),
        };
        Ok(Self { tokens, form })
    }

    pub fn at(&self) -> usize {
        self.tokens[0].at
    }

    pub fn items(&self) -> &[Self] {
        match &self.form {
            Form::Number(_) => &[],
            Form::List(items) | Form::Call(_, items) => items,
            Form::Repeat(item, _) => std::slice::from_ref(item),
        }
    }

    /// Those that are written, in their order.
    pub fn literals(&self) -> Vec<&Literal> {
        match &self.form {
            Form::Number(literal) => vec![literal],
            _ => self.items().iter().flat_map(Self::literals).collect(),
        }
    }
}

pub fn not_plain(tokens: Tokens<'_>, file: &Outline<'_>) -> Flaw {
    let text = String::from_utf8_lossy(&file.text[span(tokens)]);
    let text = Vec::from_iter(text.split_whitespace().take(QUOTED)).join(" ");
    let mut found: String = text.chars().take(QUOTED).collect();
    if found.len() < text.len() {
        found += "...";
    }
    Flaw::NotPlain { at: tokens[0].at, found }
}

/// Drops `mg:` or `.eg =`, if the field's name shows that the halves are in their usual order.
fn unlabelled(item: Tokens<'_>, position: usize) -> Tokens<'_> {
    let (field, rest) = match item {
        [field, colon, rest @ ..] if colon.is(":") => (field, rest),
        [dot, field, equals, rest @ ..] if dot.is(".") && equals.is("=") => (field, rest),
        _ => return item,
    };
    match (position, field.text[0].to_ascii_lowercase()) {
        (0, b'm' | b'o') | (1, b'e') => rest,
        _ => item,
    }
}
