//! `#[function]`.
//!
//! A struct of the same name describes the function. It is in another namespace, so the path or the `use`
//! that leads a kernel to one also leads it to the other.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::{ItemFn, Result, ReturnType, Type};

use crate::body::{Role, Translated, translate};
use crate::names::{ascii, at, hidden, refuse, support};
use crate::signature::{bare_type, parameters};

pub fn expand(item: &ItemFn) -> Result<TokenStream> {
    let ItemFn { attrs, vis, sig, .. } = item;
    if let ReturnType::Type(_, result) = &sig.output
        && let Type::Reference(_) = bare_type(result)
    {
        return refuse(result, "return a reference", "return the value, or its index");
    }
    let (name, span) = (&sig.ident, at(&sig.ident));
    let (rust, describe) = match translate(item, &parameters(sig)?, Role::Function) {
        Ok(Translated { rust, describe, items, outer_items, .. }) => {
            let in_scope = |code| quote_spanned!(span=> #outer_items { #items #code });
            (in_scope(rust), in_scope(describe))
        }
        // The callers still compile, so that this is the only error.
        Err(error) => (error.to_compile_error(), error.into_compile_error()),
    };
    let (support, source, in_cuda) = (support(span), hidden("source"), ascii(name));
    let has_hint = attrs.iter().any(|attribute| attribute.path().is_ident("inline"));
    let inline = (!has_hint).then(|| quote_spanned!(span=> #[inline]));
    let body = quote_spanned!(span=> { #rust });
    Ok(quote_spanned! {span=>
        #(#attrs)* #inline
        #vis #sig #body

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
        #vis struct #name {}

        unsafe impl #support::Function for #name {
            const NAME: &'static str = #in_cuda;

            fn id() -> ::core::any::TypeId {
                ::core::any::Any::type_id(&#name)
            }

            #[allow(warnings, clippy::all, clippy::pedantic)]
            fn describe(#source: &mut #support::Source) -> ::std::string::String {
                #describe
            }
        }
    })
}
