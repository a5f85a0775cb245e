//! What a definition's type says of its shape and its numbers.

use std::collections::BTreeSet;

use super::Language;
use super::limits::Limits;
use super::outline::Definition;
use super::program::{Id, Program, Site};
use super::token::{Tokens, inside, outside_angles, split};

/// Ends cycles of aliases, and arrays that are nested beyond reason.
const MAX_STEPS: usize = 32;
/// In tokens. Whatever stands before them is no part of a type.
const MAX_TYPE_TOKENS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Array,
    /// `std::array`, whose initialiser may have two pairs of braces.
    Wrapped,
    /// A slice, a vector or `[]`, which is as long as its initialiser.
    Open,
}

#[derive(Clone, Copy, Debug)]
pub struct Dim {
    /// `None` unless the sources tell.
    pub length: Option<usize>,
    pub form: Form,
}

#[derive(Clone, Debug, Default)]
pub struct DeclaredType<'a> {
    /// From the outermost. A type from no source may hide more.
    pub dims: Vec<Dim>,
    /// `None` if no primitive type shows.
    pub limits: Option<Limits>,
    /// The words of the entries' type, and of its aliases.
    pub words: Vec<&'a [u8]>,
    steps: usize,
}

impl<'a> DeclaredType<'a> {
    pub fn of(id: Id, program: &Program<'a>) -> Self {
        let mut declared = Self::default();
        declared.add(&program[id], program.site(id), program);
        declared
    }

    fn add(&mut self, definition: &Definition<'a>, site: Site, program: &Program<'a>) {
        let dim = |tokens: Tokens<'_>, form| Dim {
            length: program.length(tokens, site),
            form: if tokens.is_empty() { Form::Open } else { form },
        };
        let lengths = definition.lengths.iter().take(MAX_STEPS);
        self.dims.extend(lengths.map(|tokens| dim(tokens, Form::Array)));
        let mut entry = definition.declared.rchunks(MAX_TYPE_TOKENS).next().unwrap_or_default();
        while let Some((inner, length, form)) =
            split_array_type(entry, program.files[site.file].language)
            && self.dims.len() < MAX_STEPS
        {
            self.dims.push(dim(length, form));
            entry = inner;
        }
        let words = Vec::from_iter(entry.iter().filter(|t| t.is_word()).map(|t| t.text));
        self.limits = self.limits.into_iter().chain(Limits::named(&words)).reduce(Limits::within);
        self.words.extend(&words);

        // Of several aliases, as `#if` makes, all narrow the numbers and the first gives the shape.
        let mut gives_shape = entry.last().filter(|last| last.is_word()).map(|last| last.text);
        let words = BTreeSet::from_iter(words);
        for (file, alias) in program.aliases(site).filter(|(_, it)| words.contains(it.name.text)) {
            self.steps += 1;
            if self.steps > MAX_STEPS {
                return;
            }
            let known = self.dims.len();
            self.add(alias, Site { file, ..site }, program);
            if gives_shape.take_if(|name| *name == alias.name.text).is_none() {
                self.dims.truncate(known);
            }
        }
    }
}

/// The entries' type, the length and the form of an array's type.
fn split_array_type(
    tokens: Tokens<'_>,
    language: Language,
) -> Option<(Tokens<'_>, Tokens<'_>, Form)> {
    let (parts, form) = if language == Language::Rust {
        let (index, _) = outside_angles(tokens).find(|(_, token)| token.is("["))?;
        (split(inside(&tokens[index..]), ";"), Form::Array)
    } else {
        let (index, _) = outside_angles(tokens).find(|(_, t)| t.is_any(&["array", "vector"]))?;
        let end = tokens.iter().rposition(|token| token.is(">"))?;
        (split(tokens.get(index + 2..end)?, ","), Form::Wrapped)
    };
    Some((parts[0], parts.get(1).copied().unwrap_or_default(), form))
}
