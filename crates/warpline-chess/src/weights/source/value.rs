//! An initialiser as a tree of numbers and names.

use super::Language;
use super::error::{Flaw, FlawAt, Location};
use super::literal::{Literal, Spelling};
use super::program::{Id, Program, Site, is_path};
use super::token::{Kind, Token, Tokens, inside, outside_angles, span, split};

const MAX_DEPTH: usize = 32;
/// The most characters that a message quotes.
const QUOTED: usize = 40;

pub struct Value<'a> {
    /// There is at least one.
    pub tokens: Tokens<'a>,
    pub site: Site,
    /// What lies in each `[]` of `[a][b] = value`.
    pub designators: Vec<Tokens<'a>>,
    pub form: Form<'a>,
}

pub enum Form<'a> {
    Number(Literal),
    /// `A`, `scope::A` or `-A`.
    Name {
        path: Tokens<'a>,
        is_negated: bool,
    },
    /// `[a, b]` in Rust, and `{a, b}` in C++.
    List(Vec<Value<'a>>),
    /// `S(a, b)`, `Score { mg: a, eg: b }`, or with no name `(a, b)`.
    Call(&'a [u8], Vec<Value<'a>>),
    /// `V(a)`, `(int) a`, `a as i16` or `(a)`, with the tokens that name the macro or the type.
    Wrapped(Tokens<'a>, Box<Value<'a>>),
    /// `[a; n]`, with its length if the sources tell.
    Repeat(Box<Value<'a>>, Option<usize>),
    /// Any other expression.
    Other,
}

struct Parser<'a, 'b> {
    program: &'b Program<'a>,
    site: Site,
    is_rust: bool,
}

impl<'a> Value<'a> {
    pub fn of(id: Id, program: &Program<'a>) -> Result<Self, FlawAt> {
        let (definition, site) = (&program[id], program.site(id));
        let at = |token: &Token<'_>| Location { file: id.file, byte: token.at };
        if let Some(directive) = definition.value.iter().find(|t| t.kind == Kind::Directive) {
            return Err((at(directive), Flaw::Directive));
        }
        let is_rust = program.files[id.file].language == Language::Rust;
        let value = Parser { program, site, is_rust }.value(definition.value, 0);
        value.ok_or((at(definition.name), Flaw::Unwritten))
    }

    pub fn at(&self) -> Location {
        Location { file: self.site.file, byte: self.tokens[0].at }
    }

    pub fn items(&self) -> &[Self] {
        match &self.form {
            Form::List(items) | Form::Call(_, items) => items,
            Form::Repeat(item, _) | Form::Wrapped(_, item) => std::slice::from_ref(item),
            _ => &[],
        }
    }

    /// Its numbers, names and other expressions, in their order.
    pub fn leaves(&self) -> Vec<&Self> {
        match &self.form {
            Form::Number(_) | Form::Name { .. } | Form::Other => vec![self],
            _ => self.items().iter().flat_map(Self::leaves).collect(),
        }
    }

    pub fn is_zero(&self) -> bool {
        matches!(&self.form, Form::Number(literal) if literal.value == 0.0)
    }

    /// The usual one, unless it is a number.
    pub fn spelling(&self) -> Spelling {
        match &self.form {
            Form::Number(literal) => literal.spelling.clone(),
            _ => Spelling::default(),
        }
    }

    /// A flaw that quotes it.
    pub fn flaw_at(&self, flaw: fn(String) -> Flaw, program: &Program<'_>) -> FlawAt {
        (self.at(), flaw(quote(self.tokens, program.files[self.site.file].text)))
    }
}

impl<'a> Parser<'a, '_> {
    /// `None` if there are no tokens.
    fn value(&self, tokens: Tokens<'a>, depth: usize) -> Option<Value<'a>> {
        let tokens = match tokens {
            [] => return None,
            [first, rest @ ..] if self.is_rust && first.is("&") && !rest.is_empty() => rest,
            _ => tokens,
        };
        let form = (depth <= MAX_DEPTH).then(|| self.form(tokens, depth + 1)).flatten();
        let form = form.unwrap_or(Form::Other);
        Some(Value { tokens, site: self.site, designators: Vec::new(), form })
    }

    fn form(&self, tokens: Tokens<'a>, depth: usize) -> Option<Form<'a>> {
        let file = &self.program.files[self.site.file];
        if let Some(literal) = Literal::parse(tokens, file.text, file.language) {
            return Some(Form::Number(literal));
        }
        let wrapped = |name, inner| Some(Form::Wrapped(name, self.value(inner, depth)?.into()));
        match tokens {
            [inner @ .., word, _] if self.is_rust && word.is("as") => {
                return wrapped(&tokens[tokens.len() - 1..], inner);
            }
            _ if is_path(tokens) => return Some(Form::Name { path: tokens, is_negated: false }),
            [sign, path @ ..] if sign.is("-") && is_path(path) => {
                return Some(Form::Name { path, is_negated: true });
            }
            [open, ..] if !self.is_rust && open.is("(") && open.tree_len < tokens.len() => {
                let name = inside(tokens);
                let is_type = !name.is_empty() && name.iter().all(|t| t.is_word() || t.is("::"));
                return wrapped(name, &tokens[open.tree_len..]).filter(|_| is_type);
            }
            _ => {}
        }
        let mut parts = outside_angles(tokens);
        let (index, open) = parts.find(|(_, t)| !t.is_word() && !t.is_any(&["::", "!"]))?;
        if open.tree_len == 1 || open.tree_len != tokens.len() - index {
            return None;
        }
        let (name, body) = (last_name(&tokens[..index]), inside(&tokens[index..]));
        Some(match (open.text, name, &split(body, ";")[..]) {
            (b"[", b"", &[item, count]) => {
                Form::Repeat(self.value(item, depth)?.into(), self.program.length(count, self.site))
            }
            (b"[", b"", _) if self.is_rust => Form::List(self.items(body, depth)?),
            (b"{", b"" | b"array", _) if !self.is_rust => Form::List(self.items(body, depth)?),
            (b"(", ..) | (b"{", [_, ..], _) => match <[_; 1]>::try_from(self.items(body, depth)?) {
                Ok([only]) => Form::Wrapped(&tokens[..index], only.into()),
                Err(items) => Form::Call(name, items),
            },
            _ => return None,
        })
    }

    fn items(&self, body: Tokens<'a>, depth: usize) -> Option<Vec<Value<'a>>> {
        let mut items = split(body, ",");
        items.pop_if(|last| last.is_empty());
        if let [first, second] = &mut items[..]
            && let (Some((1, _)), Some((0, _))) = (half(first), half(second))
        {
            std::mem::swap(first, second);
        }
        // Collecting would leave room for four in each list, however short.
        let mut parsed = Vec::with_capacity(items.len());
        for (position, &item) in items.iter().enumerate() {
            let item = half(item).filter(|&(half, _)| half == position).map_or(item, |it| it.1);
            let (designators, item) =
                if self.is_rust { (Vec::new(), item) } else { designated(item) };
            parsed.push(Value { designators, ..self.value(item, depth)? });
        }
        Some(parsed)
    }
}

/// `b` for `a::b<c>`.
pub fn last_name<'a>(tokens: Tokens<'a>) -> &'a [u8] {
    let name = outside_angles(tokens).filter(|(_, token)| token.is_word()).last();
    name.map_or(&[], |(_, name)| name.text)
}

/// The start of their text, on one line.
pub fn quote(tokens: Tokens<'_>, text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[span(tokens)]);
    let text = Vec::from_iter(text.split_whitespace().take(QUOTED)).join(" ");
    let mut found: String = text.chars().take(QUOTED).collect();
    if found.len() < text.len() {
        found += "...";
    }
    found.replace(char::is_control, "\u{fffd}")
}

/// Which half `mg:` or `.eg =` names, and what follows that.
fn half(item: Tokens<'_>) -> Option<(usize, Tokens<'_>)> {
    let (field, rest) = match item {
        [field, colon, rest @ ..] if colon.is(":") => (field, rest),
        [dot, field, equals, rest @ ..] if dot.is(".") && equals.is("=") => (field, rest),
        _ => return None,
    };
    match field.text[0].to_ascii_lowercase() {
        b'm' | b'o' => Some((0, rest)),
        b'e' => Some((1, rest)),
        _ => None,
    }
}

/// The indices of `[a][b] = value`, and the value.
fn designated(item: Tokens<'_>) -> (Vec<Tokens<'_>>, Tokens<'_>) {
    let (mut indices, mut rest) = (Vec::new(), item);
    while let Some(open) = rest.first().filter(|open| open.is("[") && open.tree_len < rest.len()) {
        indices.push(inside(rest));
        rest = &rest[open.tree_len..];
    }
    match rest {
        [equals, value @ ..] if equals.is("=") && !indices.is_empty() => (indices, value),
        _ => (Vec::new(), item),
    }
}
