//! What the type of a parameter says about it.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::{FnArg, GenericArgument, Pat, PathArguments, Result, Signature, Type, TypeReference};

use crate::names::{at, refuse, support};

pub struct Parameter<'a> {
    pub pattern: &'a Pat,
    pub declared: &'a Type,
    pub kind: Kind<'a>,
    /// The type of the value, or of the elements that it refers to.
    pub element: &'a Type,
}

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Value,
    Reference {
        is_mut: bool,
    },
    Slice {
        is_mut: bool,
    },
    /// With the number of axes.
    View(&'a GenericArgument),
    /// `Sum`, `Min` or `Max`.
    Total(&'a Ident),
    Histogram,
}

/// Without the invisible group that a `macro_rules!` puts around it.
pub fn bare_type(declared: &Type) -> &Type {
    match declared {
        Type::Group(inner) => bare_type(&inner.elem),
        Type::Paren(inner) => bare_type(&inner.elem),
        _ => declared,
    }
}

pub fn parameters(signature: &Signature) -> Result<Vec<Parameter<'_>>> {
    let Signature { constness, asyncness, unsafety, abi, generics, variadic, .. } = signature;
    let qualifiers = quote::quote!(#constness #asyncness #unsafety #abi #variadic);
    if !qualifiers.is_empty() {
        return refuse(&qualifiers, format!("be `{qualifiers}`"), "write a plain `fn`");
    }
    if !generics.params.is_empty() {
        return refuse(
            generics,
            "be generic",
            "name the types, in a `macro_rules!` if there are several",
        );
    }
    signature.inputs.iter().map(Parameter::new).collect()
}

impl<'a> Parameter<'a> {
    fn new(input: &'a FnArg) -> Result<Self> {
        let FnArg::Typed(input) = input else {
            return refuse(input, "take `self`", "write a free function");
        };
        if let Some(attribute) = input.attrs.first() {
            return refuse(attribute, "have attributes inside", "put it on the whole function");
        }
        let (kind, element) = match bare_type(&input.ty) {
            Type::Reference(reference) => classify(reference)?,
            value => (Kind::Value, value),
        };
        if let Type::ImplTrait(_) | Type::TraitObject(_) = element {
            return refuse(element, "be generic", "name the type");
        }
        Ok(Self { pattern: &input.pat, declared: &input.ty, kind, element })
    }

    pub fn name(&self) -> Option<&'a Ident> {
        if let Pat::Ident(binding) = self.pattern { Some(&binding.ident) } else { None }
    }

    /// An expression for the name of the element's type in C++.
    pub fn element_in_cuda(&self, source: &Ident) -> TokenStream {
        let (span, element) = (at(self.element), self.element);
        let support = support(span);
        quote_spanned!(span=> #support::Source::type_name::<#element>(#source))
    }
}

fn classify(reference: &TypeReference) -> Result<(Kind<'_>, &Type)> {
    let (is_mut, target) = (reference.mutability.is_some(), bare_type(&reference.elem));
    let last = match target {
        Type::Slice(slice) => return Ok((Kind::Slice { is_mut }, &slice.elem)),
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    };
    let Some((name, PathArguments::AngleBracketed(arguments))) =
        last.map(|last| (&last.ident, &last.arguments))
    else {
        return Ok((Kind::Reference { is_mut }, target));
    };
    match (name.to_string().as_str(), &Vec::from_iter(&arguments.args)[..], is_mut) {
        ("View", [GenericArgument::Type(element), axes], false) => Ok((Kind::View(axes), element)),
        ("View", [element, _], true) => {
            let instead = format!("take its own element, as `&mut {}`", element.to_token_stream());
            refuse(reference, "write to any element of an array", instead)
        }
        ("Sum" | "Min" | "Max", [GenericArgument::Type(element)], true) => {
            Ok((Kind::Total(name), element))
        }
        ("Histogram", [GenericArgument::Type(element)], true) => Ok((Kind::Histogram, element)),
        ("Sum" | "Min" | "Max" | "Histogram", _, false) => {
            refuse(reference, "read what it adds to", "take it as `&mut`")
        }
        _ => Ok((Kind::Reference { is_mut }, target)),
    }
}
