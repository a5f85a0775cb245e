//! The names and spans of generated code, and the errors that point into the user's.

use std::fmt::Display;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Member, Result};

/// The span for code that stands for `tokens`. Errors point at those, and lints leave it alone.
pub fn at(tokens: &impl Spanned) -> Span {
    Span::mixed_site().located_at(tokens.span())
}

/// A name that the user's code does not have.
pub fn hidden(name: impl Display) -> Ident {
    Ident::new(&format!("__warpline_{name}"), Span::mixed_site())
}

/// The module that generated code calls.
pub fn support(span: Span) -> TokenStream {
    quote_spanned!(span=> ::warpline::kernel::support)
}

/// The identifier as the end of one in C++.
pub fn ascii(name: &Ident) -> String {
    let escape = |letter: char| match letter.is_ascii() {
        true => letter.to_string(),
        false => format!("_u{:x}_", u32::from(letter)),
    };
    name.unraw().to_string().chars().map(escape).collect()
}

/// The name in C++ of a field of a struct or a tuple.
pub fn field(member: &Member) -> String {
    match member {
        Member::Named(name) => format!("f_{}", ascii(name)),
        Member::Unnamed(index) => format!("f_{}", index.index),
    }
}

/// The innermost of the `declared` that `name` refers to. A `macro_rules!` can declare two of one spelling, and
/// only the `Debug` of their spans tells those apart.
pub fn resolve<'a, T>(
    name: &Ident,
    declared: &'a [T],
    name_of: fn(&T) -> Option<&Ident>,
) -> Option<&'a T> {
    let hygiene = |of: &Ident| format!("{:?}", of.span().located_at(name.span()));
    let namesakes = declared
        .iter()
        .filter_map(|it| Some((it, name_of(it).filter(|own| own.unraw() == name.unraw())?)));
    namesakes.max_by_key(|(_, own)| hygiene(own) == hygiene(name)).map(|(it, _)| it)
}

pub fn is_capitalized(name: &Ident) -> bool {
    name.unraw().to_string().starts_with(char::is_uppercase)
}

/// An error that says what a kernel cannot do, and what to write instead.
pub fn refuse<T>(tokens: impl ToTokens, what: impl Display, instead: impl Display) -> Result<T> {
    Err(Error::new_spanned(tokens, format!("a kernel cannot {what}: {instead}")))
}
