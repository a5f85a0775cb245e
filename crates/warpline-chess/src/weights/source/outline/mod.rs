//! What a file defines.

mod cpp;
mod rust;

use std::collections::HashMap;

use super::Language;
use super::literal::Literal;
use super::token::{Token, Tokens};

/// A name that is given a value, or a type that is given a name.
#[derive(Clone, Debug)]
pub struct Definition<'a> {
    pub name: &'a Token<'a>,
    /// With any qualifiers.
    pub declared: Tokens<'a>,
    /// What lies in each `[]` after a C++ name.
    pub lengths: Vec<Tokens<'a>>,
    /// Empty for an alias.
    pub value: Tokens<'a>,
    /// Whether it is a constant in a function, or the default of a member.
    pub is_inner: bool,
}

/// Variables in functions, parameters and declarations without a value are in neither list.
pub struct Outline<'a> {
    pub language: Language,
    pub text: &'a [u8],
    pub tokens: Tokens<'a>,
    pub values: Vec<Definition<'a>>,
    pub aliases: Vec<Definition<'a>>,
    /// By the names of `values`. `None` for one that is no number, or is defined twice.
    counts: HashMap<&'a [u8], Option<usize>>,
}

impl<'a> Outline<'a> {
    pub fn new(text: &'a [u8], tokens: Tokens<'a>, language: Language) -> Self {
        let (values, aliases, counts) = Default::default();
        let mut outline = Self { language, text, tokens, values, aliases, counts };
        match language {
            Language::Rust => rust::scan(&mut outline, tokens),
            Language::Cpp => cpp::scan(&mut outline, tokens, cpp::Scope::Namespace, 0),
        }
        for Definition { name, value, .. } in &outline.values {
            let count = outline.literal_count(value);
            outline.counts.entry(name.text).and_modify(|twice| *twice = None).or_insert(count);
        }
        outline
    }

    /// The value of a number, or of a constant that the file defines once, as a number.
    pub fn count(&self, tokens: Tokens<'_>) -> Option<usize> {
        match tokens {
            [name] if name.is_word() => *self.counts.get(name.text)?,
            _ => self.literal_count(tokens),
        }
    }

    fn literal_count(&self, tokens: Tokens<'_>) -> Option<usize> {
        Some(Literal::parse(tokens, self.text, self.language)?.value as usize)
    }
}

impl<'a> Definition<'a> {
    fn alias(name: &'a Token<'a>, declared: Tokens<'a>, lengths: Vec<Tokens<'a>>) -> Self {
        Self { name, declared, lengths, value: &[], is_inner: false }
    }
}
