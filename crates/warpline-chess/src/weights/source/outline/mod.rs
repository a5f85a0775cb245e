//! What a file defines.

mod cpp;
mod rust;

use std::collections::HashMap;
use std::ops::Range;

use super::lex::Lexed;
use super::token::{Token, Tokens};
use super::{Language, Source};

/// The most tokens between `namespace` or the like and its brace.
const MAX_HEAD_TOKENS: usize = 12;

/// What kind of definition it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Variable,
    Macro,
    /// A macro with parameters, which stand where a variable's type does.
    Function,
    Enumerator {
        /// Its value, if none is written and those before it tell.
        counted: Option<f64>,
        /// Whether the next one counts on from it.
        is_followed: bool,
    },
}

/// A name that is given a value, or a type that is given a name.
#[derive(Clone, Debug)]
pub struct Definition<'a> {
    pub name: &'a Token<'a>,
    /// With any qualifiers.
    pub declared: Tokens<'a>,
    /// What lies in each `[]` after a C++ name.
    pub lengths: Vec<Tokens<'a>>,
    /// Empty for an alias, and for an enumerator that is only counted.
    pub value: Tokens<'a>,
    /// Whether it is a constant in a function, or the default of a member.
    pub is_inner: bool,
    pub origin: Origin,
    /// The tokens whose columns are kept in line: its value, or all of its `enum`.
    pub region: Tokens<'a>,
}

/// Variables in functions, parameters and declarations without a value are in neither list.
pub struct Outline<'a> {
    pub language: Language,
    /// Whether it is compiled by itself, as a `.c` file is, rather than included.
    pub is_unit: bool,
    pub text: &'a [u8],
    pub tokens: Tokens<'a>,
    pub values: Vec<Definition<'a>>,
    pub aliases: Vec<Definition<'a>>,
    /// The bytes of the namespaces, modules and types of each name.
    scopes: HashMap<&'a [u8], Vec<Range<usize>>>,
}

impl<'a> Outline<'a> {
    pub fn new(source: &'a Source, lexed: &'a Lexed<'a>) -> Self {
        let (language, text, tokens) = (source.language, source.text(), &lexed.code[..]);
        let (values, aliases, mut scopes) = (Vec::new(), Vec::new(), scopes(tokens));
        let extension = source.path.extension().unwrap_or_default().to_ascii_lowercase();
        let is_unit = extension.as_encoded_bytes().starts_with(b"c");
        if language == Language::Rust {
            let is_folder = source.path.ends_with("mod.rs");
            let module = source.path.parent().filter(|_| is_folder).unwrap_or(&source.path);
            let module = module.file_stem().unwrap_or_default().as_encoded_bytes();
            scopes.entry(module).or_default().push(0..text.len());
        }
        let mut outline = Self { language, is_unit, text, tokens, values, aliases, scopes };
        match language {
            Language::Rust => rust::scan(&mut outline, tokens),
            Language::Cpp => cpp::scan(&mut outline, tokens, cpp::Scope::Namespace, 0),
        }
        lexed.macros.iter().for_each(|line| cpp::define(&mut outline, line));
        outline
    }

    /// Whether `scope::` leads to one of its definitions.
    pub fn encloses(&self, scope: &Token<'_>, definition: &Definition<'_>) -> bool {
        let has_it = |bytes: &Range<usize>| bytes.contains(&definition.name.at);
        scope.is_any(&["crate", "self", "Self", "super"])
            || self.scopes.get(scope.text).is_some_and(|all| all.iter().any(has_it))
    }
}

fn scopes<'a>(tokens: Tokens<'a>) -> HashMap<&'a [u8], Vec<Range<usize>>> {
    let mut scopes = HashMap::<_, Vec<_>>::new();
    let keys = ["namespace", "struct", "class", "enum", "mod", "impl"];
    for (key, _) in tokens.iter().enumerate().filter(|(_, token)| token.is_any(&keys)) {
        let rest = &tokens[key + 1..];
        let open =
            rest.iter().take(MAX_HEAD_TOKENS).position(|token| token.is_any(&["{", ";", "("]));
        let Some(open) = open.filter(|&open| rest[open].is("{")) else { continue };
        let end = rest.get(open + rest[open].tree_len - 1).map_or(usize::MAX, |close| close.at);
        for name in rest[..open].iter().filter(|token| token.is_word()) {
            scopes.entry(name.text).or_default().push(rest[open].at..end);
        }
    }
    scopes
}

impl<'a> Definition<'a> {
    fn new(name: &'a Token<'a>, declared: Tokens<'a>, value: Tokens<'a>, origin: Origin) -> Self {
        Self { name, declared, lengths: Vec::new(), value, is_inner: false, origin, region: value }
    }

    fn alias(name: &'a Token<'a>, declared: Tokens<'a>, lengths: Vec<Tokens<'a>>) -> Self {
        Self { lengths, ..Self::new(name, declared, &[], Origin::Variable) }
    }

    /// Whether another enumerator would change with it.
    pub fn is_followed(&self) -> bool {
        matches!(self.origin, Origin::Enumerator { is_followed: true, .. })
    }
}
